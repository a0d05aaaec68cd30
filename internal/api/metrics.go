package api

import (
	"context"
	"math"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/metrics"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/store"
	"github.com/penstock-io/penstock/internal/supervisor"
)

// Metrics is an op.Service's.
func (s *Service) Metrics() http.Handler { return s.metrics.Handler() }

// Count is an op.Auditor's.
func (s *Service) Count(entry access.Entry) {
	if s.metrics != nil {
		s.metrics.Count(entry)
	}
}

// survey ends well within the ten seconds that Prometheus allows by default.
func (s *Service) survey() (survey metrics.Survey, _ error) {
	const patience, forSources, atOnce = 8 * time.Second, 4 * time.Second, 8
	ctx, cancel := context.WithTimeout(s.open, patience)
	defer cancel()
	var revisions []*store.Revision
	err := s.store.View(ctx, func(tx *store.Tx) error {
		survey.Pipelines, revisions = nil, nil
		all, err := tx.Deployments()
		for _, d := range all[:min(len(all), metrics.MostDeployed)] {
			status, err := supervisor.StatusOf(tx, d.Pipeline)
			if err != nil && fault.From(err, fault.StoreFailed).Code == fault.NotFound {
				continue // it has just been removed
			} else if err != nil {
				return err
			}
			revision, err := tx.Revision(d.Pipeline, status.Revision)
			if err != nil {
				return err
			}
			survey.Pipelines, revisions = append(survey.Pipelines, metrics.Standing{Name: d.Pipeline, State: string(status.State), Lag: status.Lag}), append(revisions, revision)
		}
		return err
	})
	if err != nil {
		return survey, err
	}
	asking, stop := context.WithTimeout(ctx, forSources)
	defer stop()
	var all errgroup.Group
	all.SetLimit(atOnce)
	for i := range survey.Pipelines {
		standing := &survey.Pipelines[i]
		all.Go(func() error {
			return fault.Guard(func() error {
				standing.RetainedWAL = s.retainedFor(asking, revisions[i])
				counts, err := s.store.Letters(standing.Name).Counts(ctx)
				for _, count := range counts {
					standing.DeadLetters += count
				}
				return err
			})
		})
	}
	if err := all.Wait(); err != nil {
		return survey, err
	}
	return survey, s.store.EachChange(ctx, store.ChangePending, math.MaxInt64, func(c *store.ChangeRequest) bool {
		if !c.Overdue(time.Now()) {
			survey.PendingApprovals++
		}
		return true
	})
}

// retainedFor is nil if the pipeline has no slot, or that is not known, for which inspect says why.
func (s *Service) retainedFor(ctx context.Context, revision *store.Revision) (bytes *int64) {
	if revision == nil || ctx.Err() != nil {
		return nil
	}
	definition, err := s.store.Unseal(revision)
	if err != nil {
		return nil
	}
	call := &op.Call{}
	v, _ := s.versionOf(ctx, call, recalled(definition))
	all, err := s.leftBy(ctx, call, s.store, v, nil)
	var sum int64
	for _, lodging := range all {
		if !lodging.Gone && err == nil {
			sum, bytes = sum+lodging.Retained, &sum
		}
	}
	return bytes
}
