package faucet

import (
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/dialect"
)

// maxConcurrency is the most that the native key takes.
const maxConcurrency = 64

// operations translates the blocks that a pipeline and an overlay share.
func (t *translator) operations(top *keys, dlq *setting.Value, native dialect.Block) {
	top.unusual([]string{"sla", "notifications", "notify"}, func(name string, v *setting.Value) {
		t.differs(v, "%s is not applied, so no alert is raised", name).Suggest("Alert on the exit status of a run, or on a server's /metrics.")
	})
	execution := top.block("execution")
	if most := execution.count("max_concurrent", 0); most > 0 {
		native.Set("concurrency", dialect.Int(execution.where("max_concurrent"), min(most, maxConcurrency)))
	}
	if execution.choice("on_error", "continue", "stop") == "stop" {
		t.differs(execution.where("on_error"), "a row that fails stops only those that wait for it").Suggest("Order the rows with depends_on.")
	}
	execution.tuning("adaptive_batch_size")
	if v := top.value("resilience"); v != nil {
		native.Set("retry", t.retry(t.open(v)))
	}
	if dlq != nil {
		native.Set("dlq", t.deadLetters(t.open(dlq)))
	}
	if v := top.value("schedule"); v != nil {
		native.Set("schedule", t.schedule(t.open(v)))
	}
}

func (t *translator) retry(resilience *keys) *setting.Value {
	resilience.tuning("retry_on", "circuit_breaker")
	poison := resilience.block("poison")
	poison.tuning("max_row_attempts")
	poison.refuse("Use dlq, which keeps such rows.", "action=dlq")
	k := resilience.block("retry")
	k.tuning("backoff=exponential", "base_ms", "max_ms", "jitter=true")
	return dialect.NewBlock(k.at).Set("attempts", dialect.Int(k.where("max_attempts"), max(k.count("max_attempts", 5)-1, 0))).Value
}

func (t *translator) schedule(k *keys) *setting.Value {
	k.need("cron")
	k.tuning("overlap_policy=skip", "max_consecutive_failures", "on_failure=continue", "start_immediately=false", "run_timeout_secs", "shutdown_grace_secs=30")
	k.refuse("Remove it, and stop the pipeline when it is done.", "max_runs")
	zone := k.word("timezone")
	if zone != nil && zone.Text != "UTC" && t.usesClock != nil {
		t.unsupported(t.usesClock, "${now.…} is in UTC, not in the schedule's timezone").Suggest("Give the schedule in UTC.")
	}
	return dialect.NewBlock(k.at).Set("cron", k.word("cron")).Set("timezone", zone).Value
}

func (t *translator) deadLetters(k *keys) *setting.Value {
	k.need("sink")
	k.tuning("include_original_payload=true")
	k.unusual([]string{"on_batch_error=propagate"}, func(_ string, v *setting.Value) {
		t.differs(v, "only the rows that the sink refuses become dead letters; any other failure is tried again, or fails the run").Suggest("Remove it.")
	})
	most := k.count("max_failures_total", dialect.MostDeadLetters)
	if k.value("max_failures_total") == nil {
		most = k.count("max_failures_per_page", most)
	}
	k.unusual([]string{"max_failures_per_page"}, func(_ string, v *setting.Value) {
		t.differs(v, "dead letters are counted in all, not by the page: %d may wait", min(most, dialect.MostDeadLetters)).Suggest("Set max_failures_total alone.")
	})
	native := dialect.NewBlock(k.at).Set("max", dialect.Int(k.where("max_failures_total"), min(most, dialect.MostDeadLetters)))
	if sink := k.value("sink"); sink != nil {
		t.differs(sink, "this sink gets copies of dead letters in Penstock's form, and keeps the earlier ones").Suggest("Read and replay them with penstock dlq.")
		native.Set("sink", t.sink(t.resolve(nil, t.open(sink), "sink"), scope{}, sinkUse{copies: true, drift: "evolve"}))
	}
	return native.Value
}

// state gives nil for a store that keeps nothing between runs.
func (t *translator) state(store *setting.Value) *setting.Value {
	if store == nil || store.Shape == setting.Null {
		return nil
	}
	k := t.open(store)
	k.value("config")
	if k.variant([]string{"memory", "file", "redis", "postgres"}) == "memory" {
		return nil
	}
	t.differs(store, "positions are kept by Penstock and not in this store, so the first run does not go on from faucet's bookmarks").
		Suggest("If faucet has written to the sink, use write_mode: upsert, or start from a later value.")
	return store
}

// exactlyOnce gives the key delivery if it asks for that.
func (t *translator) exactlyOnce(k *keys) *setting.Value {
	if k.choice("delivery", "at_least_once", "exactly_once") == "exactly_once" {
		return k.value("delivery")
	}
	return nil
}

// checkDelivery makes faucet's own demands, under which a run's guarantee is exactly_once or converging.
func (t *translator) checkDelivery(delivery *setting.Value, from source, sink *setting.Value) {
	if delivery == nil || from.native == nil || sink == nil {
		return
	}
	write, kind := textOf(sink.Get("write")), textOf(sink.Get("type"))
	if write != "upsert" && write != "delete" && (!from.replays || kind == "file" || kind == "s3" || kind == "http") {
		t.invalid(delivery, "exactly_once needs an upsert, or else a change log or Kafka as the source and a database or Kafka as the sink").
			Suggest("Set write_mode: upsert with a key, or remove delivery.")
	}
}
