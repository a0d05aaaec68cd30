package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-io/penstock/fault"
)

type discovery struct {
	Streams []struct {
		Name                        string
		Columns                     []struct{ Name, Type, Mask string }
		Key, Masked, Reads, Cursors []string
		Rows                        *int64 `json:"estimated_rows"`
	}
	Total  int
	Cursor string
}

// pages follows the cursors, and returns every stream's name and every column's.
func (a agent) pages(with arguments) (streams, columns []string) {
	for {
		page := resultAs[discovery](a.workspace, a.good(a.call("discover", with)))
		for _, stream := range page.Streams {
			streams = append(streams, stream.Name)
			for _, column := range stream.Columns {
				columns = append(columns, column.Name)
			}
		}
		if with["cursor"] = page.Cursor; page.Cursor == "" {
			return streams, columns
		}
	}
}

func TestDiscoverDescribesWhatAConnectionOffers(t *testing.T) {
	w := newWorkspace(t)
	w.shop("{email: hash}").Exec("analyze")
	a := w.agent()
	found := resultAs[discovery](w, w.good(a.call("discover", arguments{"connection": "shop"})))
	if found.Total != 2 || len(found.Streams) != 2 {
		t.Fatalf("got %+v", found)
	}
	people := found.Streams[1]
	w.equal(fmt.Sprint(people.Name, people.Columns, people.Key, people.Masked, *people.Rows), "people[{id int } {email string hash} {joined timestamptz }] [id] [email] 1")
	if !slices.Contains(people.Reads, "full") || !slices.Contains(people.Cursors, "id") || slices.Contains(people.Cursors, "email") {
		t.Errorf("reads %v, cursors %v", people.Reads, people.Cursors)
	}
	for match, want := range map[string]string{"ORDERS": "[orders]", "p*": "[people]", "eop": "[people]", "pay": "[]"} {
		streams, _ := a.pages(arguments{"connection": "shop", "match": match})
		w.equal(streams, want)
	}
	w.refused(a.call("discover", nil), fault.InvalidArgument)
	w.contains(w.refused(a.call("discover", arguments{"connection": "shp"}), fault.NotFound).Suggestion, `"shop"`)
}

func TestDiscoverPagesThroughStreamsAndColumns(t *testing.T) {
	w := newWorkspace(t)
	var files, header []string
	for i := range 1200 {
		files, header = append(files, fmt.Sprintf("file_%04d", i)), append(header, fmt.Sprintf("column_%04d", i))
		w.put("in/"+files[i]+".csv", "a\n1\n")
	}
	w.put("in/wide.csv", strings.Join(header, ",")+"\n")
	w.put("penstock.yaml", "connections: {drop: {type: file, root: in}}")
	a := w.agent()
	streams, _ := a.pages(arguments{"connection": "drop", "brief": true})
	w.equal(streams, append(files, "wide"))
	streams, _ = a.pages(arguments{"connection": "drop", "match": "file_00*"})
	w.equal(streams, files[:100])
	_, columns := a.pages(arguments{"connection": "drop", "match": "wide"})
	w.equal(columns, header)
}

func TestDiscoverEstimatesTheRowsOfALargeFile(t *testing.T) {
	w := newWorkspace(t)
	const rows = 400_000
	w.put("in/big.csv", "id,text\n"+strings.Repeat("1,"+strings.Repeat("x", 90)+"\n", rows))
	found := resultAs[discovery](w, w.good(w.ask("source: {type: file, path: in}", "discover", "--config", "-")))
	if got := *found.Streams[0].Rows; got < rows*9/10 || got > rows*11/10 {
		t.Errorf("got %d rows", got)
	}
}

func TestADraftFromAConnectionRunsAsItIs(t *testing.T) {
	w := newWorkspace(t)
	w.shop("{email: hash}").Exec(`create table "pe ${env:X}: #1" ("a, b" int primary key); insert into "pe ${env:X}: #1" values (1)`)
	a := w.agent()
	one := w.good(a.call("scaffold_config", arguments{"source": "shop", "sink": "sqlite", "match": "orders"})).Result.Config
	w.contains(one, "\n  connection: shop\n", "\n  table: orders ", "\n  write: upsert ", "\n  key: [id] ")
	w.lacks(one, "url:", "query:")
	all := w.good(a.call("scaffold_config", arguments{"source": "shop", "sink": "sqlite"})).Result.Config
	for range 2 {
		w.equal(w.good(w.ask(all, "run", "-")).Summary, "{3 3 0}")
	}
}
