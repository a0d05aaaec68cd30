package api

import (
	"context"
	"maps"
	"slices"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/op"
)

type letterCounts struct {
	Pipelines []letterCount `json:"pipelines"`
	Truncated bool          `json:"truncated,omitempty"`
	Cursor    string        `json:"cursor,omitempty"`
}

type letterCount struct {
	Pipeline string               `json:"pipeline"`
	Counts   map[fault.Code]int64 `json:"counts"`
}

func (s *Service) countDeadLetters() *op.Operation {
	return op.New(op.About{
		Name: "count_dead_letters", Command: "dlq count", Title: "Count dead letters", CommandOnly: true,
		Scope: access.DataRead, ForTenants: true, Route: "GET /v1/dead-letters",
		Description: "Lists each pipeline that has dead letters, deployed or not, with their counts by code.",
		Example:     "penstock dlq count",
	}, func(ctx context.Context, call *op.Call, in cursorArgument) (*letterCounts, error) {
		_, records, err := s.runs(call)
		if err != nil {
			return nil, err
		}
		pipelines, err := records.PipelinesWithLetters(ctx)
		if err != nil {
			return nil, err
		}
		list, room := &letterCounts{Pipelines: []letterCount{}}, &pageRoom{}
		for _, pipeline := range pipelines {
			if pipeline < in.Cursor || !s.mayTouch(ctx, call, pipeline) {
				continue
			}
			count := letterCount{Pipeline: pipeline}
			if count.Counts, err = records.Letters(pipeline).Counts(ctx); err != nil {
				return nil, err
			}
			if !room.takes(count) {
				list.Truncated, list.Cursor = true, pipeline
				break
			}
			list.Pipelines = append(list.Pipelines, count)
		}
		return list, nil
	})
}

func (l *letterCounts) Summary() any {
	return struct {
		Pipelines int `json:"pipelines"`
	}{len(l.Pipelines)}
}

func (l *letterCounts) Show(screen *op.Screen) {
	rows := [][]string{{"PIPELINE", "CODE", "WAITING"}}
	for _, count := range l.Pipelines {
		for _, code := range slices.Sorted(maps.Keys(count.Counts)) {
			rows = append(rows, []string{count.Pipeline, string(code), op.Number(count.Counts[code])})
		}
	}
	if len(rows) == 1 {
		screen.Line("No dead letter is waiting.")
	} else if screen.Table(rows); l.Cursor != "" {
		screen.Line("There are more: --cursor %q", l.Cursor)
	}
}
