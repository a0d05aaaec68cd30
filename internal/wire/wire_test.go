package wire

import (
	"bytes"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"io"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/record"
)

func sent(t testing.TB, frame Frame) []byte {
	var out bytes.Buffer
	if err := NewConn(nil, &out).Send(frame); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func received(frame []byte) (Frame, error) { return NewConn(bytes.NewReader(frame), nil).Receive() }

func sample(t testing.TB) *record.Batch {
	b := connectortest.Batch(t, "*id:int f:float s:string j:json", []any{1, math.Inf(-1), "é", `{"a":1}`}, []any{2, nil, record.Missing{}, nil}, []any{3, 0.1, "", "[]"})
	b.Changes = []record.Change{{Op: record.MoveFrom, Position: "0/1", Time: 7}, {Op: record.MoveTo, Position: "0/1", Time: 7}, {Op: record.Insert, Position: "0/2"}}
	b.Origin = record.Origin{Object: &record.Object{Name: "t", Kin: []string{"u"}}, File: "f", Lines: true, First: 4}
	return b
}

func TestAnyRowsOfABatchComeBackTheSame(t *testing.T) {
	for _, rows := range [][]int{{}, {0, 1, 2}, {2, 0, 0}, slices.Repeat([]int{1, 0, 2}, 50)} {
		want := sample(t).Take(rows)
		frame, err := received(sent(t, New(Emit, nil).With(want)))
		if err != nil {
			t.Fatal(err)
		}
		got := frame.Batch
		if !slices.Equal(connectortest.Lines(got), connectortest.Lines(want)) || !slices.Equal(got.Changes, want.Changes) || !got.Schema.Equal(want.Schema) ||
			(len(rows) > 0 && !reflect.DeepEqual(got.Origin, want.Origin)) {
			t.Errorf("rows %v: got %+v", rows, got)
		}
	}
}

// Plugins that were built for version 1 send these bytes.
func TestVersionOneIsSpeltAsDocumented(t *testing.T) {
	const header = `{"type":"emit","batch":{"stream":"rows","schema":{"fields":[{"name":"id","type":"int"},{"name":"s","type":"string"}],"key":["id"]},"rows":2,"changes":true,"first":1}}`
	body, _ := hex.DecodeString(strings.ReplaceAll("00 0700000000000000 0800000000000000"+
		"03 0200000000000000 0200000000000000 02000000 00000000 6869"+
		"01 0900000000000000 01000000 70 03 0900000000000000 01000000 70", " ", ""))
	want := order.AppendUint32(order.AppendUint32([]byte("PSK1"), uint32(len(header))), uint32(len(body)))
	rest := append([]byte(header), body...)
	want = append(order.AppendUint32(want, crc32.ChecksumIEEE(rest)), rest...)

	batch := connectortest.Batch(t, "*id:int s:string", []any{7, "hi"}, []any{8, record.Missing{}})
	batch.Changes = []record.Change{{Op: record.Insert, Position: "p", Time: 9}, {Op: record.Delete, Position: "p", Time: 9}}
	if got := sent(t, New(Emit, nil).With(batch)); !bytes.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestNoChangedOrMissingByteGoesUnnoticed(t *testing.T) {
	frame := sent(t, New(Emit, nil).With(sample(t)))
	for i := range frame {
		changed := bytes.Clone(frame)
		changed[i] ^= 1
		if _, err := received(changed); err == nil {
			t.Errorf("byte %d may change", i)
		}
		if _, err := received(frame[:i]); !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("cut at %d: %v", i, err)
		}
	}
}

func FuzzReceive(f *testing.F) {
	frame := sent(f, New(Emit, nil).With(sample(f)))
	split := leadBytes + order.Uint32(frame[4:])
	f.Add(frame[leadBytes:split], frame[split:])
	f.Fuzz(func(t *testing.T, header, body []byte) {
		rest := slices.Concat(header, body)
		lead := order.AppendUint32(order.AppendUint32([]byte("PSK1"), uint32(len(header))), uint32(len(body)))
		frame, err := received(append(order.AppendUint32(lead, crc32.ChecksumIEEE(rest)), rest...))
		if err != nil || frame.Batch == nil {
			return
		}
		if again, err := received(sent(t, frame)); err != nil || again.Batch.Rows != frame.Batch.Rows {
			t.Errorf("what was taken cannot be sent on: %v", err)
		}
	})
}

func TestSettingsTravelInTheirFieldsTypes(t *testing.T) {
	fields := setting.Describe[struct {
		Note  string   `json:"note"`
		Rows  int      `json:"rows"`
		Exact bool     `json:"exact"`
		Tags  []string `json:"tags"`
	}]()
	given, _ := setting.ParseJSON([]byte(`{"note": 1.10, "rows": "7", "exact": "True", "tags": true}`))
	if got, want := string(NewSetup(Source, &fields, given).Settings), `{"note":"1.10","rows":7,"exact":true,"tags":["true"]}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
