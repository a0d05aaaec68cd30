// Package log shows rows to the operator and keeps nothing.
package log

import (
	"cmp"
	"context"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/record"
)

type settings struct {
	Limit   int64  `json:"limit" default:"1000" min:"0" doc:"How many rows of a run to show. The rest are only counted."`
	Message string `json:"message" maxbytes:"1024" example:"paid order" doc:"Starts each line, in place of the stream's name."`
}

// Sink writes rows to the log.
func Sink() connector.Definition[connector.Sink] {
	info := connector.Info{Name: "log", Tier: connector.Tested, Description: "Shows rows on stderr and keeps nothing."}
	return connector.Define(info, func(s settings, env *connector.Env) (connector.Sink, error) {
		return sink{env, s.Limit, s.Message}, nil
	})
}

type sink struct {
	env     *connector.Env
	left    int64
	message string
}

func (sink) Mode(connector.ReadMode) connector.WriteMode { return connector.Append }

func (s sink) Open(context.Context, connector.OpenRequest) (connector.Writer, error) { return &s, nil }

// Rehearse shows no rows.
func (s sink) Rehearse(context.Context, connector.OpenRequest, func(connector.Effect)) (connector.Writer, error) {
	return &sink{env: s.env}, nil
}

func (s *sink) Write(_ context.Context, batch *record.Batch, _ connector.Reject) error {
	if refusal := s.env.Admit(record.Object{Name: batch.Stream}); refusal != nil {
		return refusal
	}
	var lines []byte
	for row := 0; row < batch.Rows && s.left > 0; row, s.left = row+1, s.left-1 {
		lines = append(record.AppendJSONString(lines, []byte(cmp.Or(s.message, batch.Stream))), ' ')
		lines = append(batch.AppendObject(lines, row, (*record.Column).AppendJSON), '\n')
	}
	_, err := s.env.Log.Write(lines)
	return err
}

func (*sink) Commit(context.Context) error { return nil }

func (*sink) Close() error { return nil }
