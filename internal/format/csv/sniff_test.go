package csv

import (
	"strings"
	"testing"

	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/internal/format/formattest"
)

// wantColumns takes the names joined by slashes, or a question mark and the setting that an error must name.
func wantColumns(t *testing.T, f format.Format, data, want string) {
	t.Helper()
	out, err := formattest.Read(t, f, data, "")
	if setting, ambiguous := strings.CutPrefix(want, "?"); ambiguous {
		if err == nil {
			t.Errorf("%q as %s: got %v", data, f.Name, connectortest.Lines(out.Batches...))
		} else if got := fault.From(err, "uncoded"); got.Code != fault.DataAmbiguous || !strings.Contains(got.Suggestion, setting) {
			t.Errorf("%q as %s: got %s (%v; %s)", data, f.Name, got.Code, got, got.Suggestion)
		}
	} else if err != nil {
		t.Errorf("%q as %s: %v", data, f.Name, err)
	} else if got := strings.Join(out.Batches[0].Schema.Names(), "/"); got != want {
		t.Errorf("%q as %s: got %q, want %q", data, f.Name, got, want)
	}
}

func TestTheDelimiterIsToldFromPunctuation(t *testing.T) {
	for data, want := range map[string]string{
		"Last, First\tCity, State\nDoe, J\tAustin, TX":     "Last, First/City, State",
		"Name, Vorname;Betrag, EUR\nMeier, Anna;2,50":      "Name, Vorname/Betrag, EUR",
		"Sales, March\n\nName, Vorname;EUR\nMeier, Anna;2": "Name, Vorname/EUR",
		"id;name;net,EUR\n1;Ada;2,50":                      "id/name/net,EUR",
		"id;name\n1;Doe,J\n2;Roe,K":                        "id/name",
		"id,tags\nx,a;b\ny,c;3":                            "id/tags",
		"x,\"a;b\"\n1,\"c;d\"":                             "x/a;b",
		"a,b;\n1,2":                                        "a/b;",
		"id, \"a, b\"\n1, 2":                               "id/a, b",
		"name\nDoe; J\nRoe; K":                             "name",
		"Name,Vorname;Betrag,EUR\nMeier,Anna;2,50":         "?delimiter",
		"tags\na;b\nc;d":                                   "?delimiter",
	} {
		wantColumns(t, Format(), data, want)
		if !strings.HasPrefix(data, "id, ") {
			wantColumns(t, TSV(), data, want)
		}
	}
	wantColumns(t, TSV(), "a,b,c\td\n1,2,3\t4", "a,b,c/d")
	wantColumns(t, Format(), "a,b,c\td\n1,2,3\t4", "?delimiter")
	wantColumns(t, TSV(), "Last, First\nDoe, J", "?delimiter")
	wantRows(t, "1;2,50\n", `"header":false`, `{"column_1":1,"column_2":"2,50"}`)
}

func TestATitleIsToldFromTheHeader(t *testing.T) {
	for data, want := range map[string]string{
		"Sales,,\r\nregion,2030,2031\r\nN,1,2\r\n":  "region/2030/2031",
		"Sales,,\nregion,2031-01,2031-02\nN,1,2":    "region/2031-01/2031-02",
		"Report, March 2031\n\nid,v\n1,2":           "id/v",
		"Staff,,\n,,\nname,town,land\nann,leeds,uk": "name/town/land",
		"Staff list\nname,town,land\nann,leeds,uk":  "name/town/land",
		"Sales\n\nid,v":                     "id/v",
		"Exported by,Ada\nid,name,v\n1,a,2": "id/name/v",
		"Bank,X\nAccount,A\nBy,B\nFor,C\n\nday,to,sum,left\n1,a,2,3": "day/to/sum/left",
		",a,b\n0,x,y":                                              "column_1/a/b",
		",a,b\nr1,NA,x\nr2,1,y":                                    "column_1/a/b",
		",v\nr1,x\nr2,y":                                           "column_1/v",
		",0,1\n\n0,5,6\n\n1,7,8":                                   "column_1/0/1",
		"name,,town\nann,x,leeds":                                  "name/column_2/town",
		"name,age\nann,unknown\nbob,3":                             "name/age",
		"name,age\nann,3\n\nbob,unknown\ncy,4":                     "name/age",
		"name, town\nann,leeds":                                    "name/town",
		"region,2030\n\nN,1":                                       "region/2030",
		"name,,\nann,leeds,uk":                                     "?skip_rows on the source to 1 if row 2",
		"first name,,\nann,2030,2031\nbob,2028,2033":               "?skip_rows",
		"name,\nann,2030\nbob,900":                                 "?skip_rows",
		"Exported by,Ada\n\nid,v\n1,2":                             "?skip_rows on the source to 2 if row 3",
		"Account,12\nOwner,Ada\n\nid,v\n1,2":                       "?skip_rows",
		"Sales report\n\nid\n1\n2":                                 "?skip_rows",
		"id,v\n1,2\n3,4\n5,6\n\nday,to,sum,left\n1,a,2,3\n2,b,3,4": "?skip_rows",
	} {
		wantColumns(t, Format(), data, want)
	}
}

func TestQuotedLinesInASpacedTableAreNoHeader(t *testing.T) {
	wantColumns(t, Format(), "a, b, c\n1.5, \"\nx,y,z,w,v\nq\", 3\n2.5, \"p,q,,,r\nu,v,w,x,y\n,m, n\", 4\n3.5, \"a,b,c,d,e\", 5\n", "a/b/c")
}
