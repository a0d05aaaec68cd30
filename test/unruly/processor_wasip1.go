package main

import (
	"fmt"
	"net"
	"os"
	"slices"
	"time"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/plugin"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

type settings struct {
	Do string `json:"do" required:"true"`
	At string `json:"at"`
}

func main() {
	plugin.Serve(plugin.Plugin{Transform: connector.Define(connector.Info{Description: "Goes wrong."},
		func(s settings, _ *connector.Env) (connector.Transform, error) { return s, nil })})
}

var hoard [][]byte

func (s settings) Bind(_ string, input *record.Schema) (*connector.Binding, error) {
	return &connector.Binding{Schema: input, Keeps: func(string) bool { return true }, Apply: s.apply}, nil
}

func (s settings) apply(batch *record.Batch, reject connector.Reject) (connector.Applied, error) {
	switch s.Do {
	case "spin":
		for {
			hoard = nil
		}
	case "sleep":
		time.Sleep(time.Hour)
	case "hoard":
		for {
			hoard = append(hoard, make([]byte, 8<<20))
		}
	case "crash":
		panic("out of cheese")
	case "pry":
		_, reading := os.ReadFile("in.csv")
		_, dialing := net.Dial("tcp", s.At)
		return connector.Applied{}, fmt.Errorf("read: %t, wrote: %t, dialed: %t, variables: %d", reading == nil, os.WriteFile("made", nil, 0o666) == nil, dialing == nil, len(os.Environ()))
	case "empty":
		return connector.Applied{Batch: batch.Take(nil)}, nil
	case "reject":
		if err := reject(1, fault.New(fault.CheckFailed, "not this one")); err != nil {
			return connector.Applied{}, err
		}
	}
	rows := slices.Delete([]int{0, 1, 2}, 1, 2)
	return connector.Applied{Batch: batch.Take(rows), From: rows}, nil
}
