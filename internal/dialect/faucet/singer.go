package faucet

import "github.com/penstock-io/penstock/connector/setting"

func (c sourceConfig) singer() source {
	c.need("executable", "stream")
	c.tuning("state_key", "flush_on_state=true", "idle_timeout_secs", "max_line_bytes")
	c.refuse("Start the tap through env -i, as its executable.", "inherit_env=true")
	c.refuse("Remove it. A line that is no JSON object is skipped with a warning.", "on_malformed=skip")
	arguments := c.texts("args")
	var command *setting.Value
	if executable := c.text("executable"); executable != nil {
		command = listOf(executable, append([]*setting.Value{executable}, arguments...))
	}
	native := typed(c.entry, "singer").Set("command", command).Set("config", c.value("tap_config")).Set("catalog", c.value("catalog")).Set("table", c.text("stream"))
	if c.stateful {
		native.SetText("read", "incremental")
	}
	return source{native: native.Value, resumes: c.stateful}
}
