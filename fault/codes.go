package fault

import "slices"

// Code names a kind of failure. Programs may rely on it; messages may change.
type Code string

// The codes. Catalog describes each.
const (
	Unavailable     Code = "common.unavailable"
	InvalidArgument Code = "common.invalid_argument"
	NotFound        Code = "common.not_found"
	Cancelled       Code = "common.cancelled"
	Internal        Code = "common.internal"

	ConfigParse       Code = "config.parse_error"
	ConfigTooLarge    Code = "config.too_large"
	ConfigUnresolved  Code = "config.unresolved"
	ConfigUnsupported Code = "config.unsupported"
	ConfigDiffers     Code = "config.differs"
	FieldUnknown      Code = "config.field_unknown"
	FieldRequired     Code = "config.field_required"
	FieldInvalid      Code = "config.field_invalid"
	FieldRenamed      Code = "config.field_renamed"
	FieldTooLong      Code = "config.field_too_long"

	SourceUnreachable Code = "source.unreachable"
	SourceDenied      Code = "source.denied"
	SourceNotFound    Code = "source.not_found"
	SourceQuery       Code = "source.query_invalid"
	SourceTimeout     Code = "source.timeout"
	SourceBusy        Code = "source.busy"
	SourceGap         Code = "source.gap"
	SourceReplaced    Code = "source.replaced"
	SourceCursor      Code = "source.cursor_unfit"
	SourceStale       Code = "source.needs_resync"
	SourceUnprepared  Code = "source.not_prepared"
	SourceSlot        Code = "source.slot_kept"
	SourceRecords     Code = "source.records_unmatched"
	SourcePaging      Code = "source.paging"
	SourceFailed      Code = "source.failed"

	DataMalformed   Code = "data.malformed"
	DataEncoding    Code = "data.encoding"
	DataAmbiguous   Code = "data.ambiguous"
	DataMismatch    Code = "data.type_mismatch"
	DataTooLarge    Code = "data.too_large"
	DataUnsupported Code = "data.unsupported"
	DataSkipped     Code = "data.skipped"
	DataFormula     Code = "data.formula"
	ColumnUnknown   Code = "data.column_unknown"
	ColumnConflict  Code = "data.column_conflict"

	TransformFailed Code = "transform.failed"
	CheckFailed     Code = "transform.check_failed"
	ValueAbsent     Code = "transform.value_absent"
	LookupEmpty     Code = "transform.empty_lookup"

	SinkUnreachable Code = "sink.unreachable"
	SinkDenied      Code = "sink.denied"
	SinkBusy        Code = "sink.busy"
	SinkNotEmpty    Code = "sink.not_empty"
	SinkEmpty       Code = "sink.empty_overwrite"
	SinkKey         Code = "sink.key_required"
	SinkDrift       Code = "sink.schema_drift"
	SinkRejected    Code = "sink.row_rejected"
	SinkConflict    Code = "sink.conflict"
	SinkFenced      Code = "sink.fenced"
	SinkReplaced    Code = "sink.replaced"
	SinkUnsettled   Code = "sink.commit_unknown"
	SinkFailed      Code = "sink.failed"
	SinkUntested    Code = "sink.untested"
	SinkUnrehearsed Code = "sink.cannot_rehearse"

	PluginUnusable Code = "plugin.unusable"
	PluginCrashed  Code = "plugin.crashed"
	PluginHung     Code = "plugin.hung"
	PluginProtocol Code = "plugin.protocol"
	PluginLimit    Code = "plugin.limit_exceeded"

	VerifyMismatch    Code = "verify.mismatch"
	VerifyUnsupported Code = "verify.unsupported"
	VerifyIncomplete  Code = "verify.incomplete"

	RunInterrupted Code = "run.interrupted"
	RunActive      Code = "run.already_running"
	RunRetried     Code = "run.retried"
	RunParams      Code = "run.params_changed"
	RunSkipped     Code = "run.skipped"
	RunStalled     Code = "run.stalled"
	RunQueueFull   Code = "run.queue_full"

	PlanStale       Code = "provisioning.plan_stale"
	PlanDeployed    Code = "provisioning.name_deployed"
	PlanUnconfirmed Code = "provisioning.needs_confirmation"
	PlanUndecided   Code = "provisioning.outcome_unknown"

	TemplateDraft      Code = "template.not_launched"
	TemplateDeprecated Code = "template.deprecated"

	DLQFull  Code = "dlq.full"
	DLQHeld  Code = "dlq.not_replayed"
	DLQAgain Code = "dlq.refused_again"

	StoreKey    Code = "store.key_mismatch"
	StoreFailed Code = "store.failed"
	StoreNewer  Code = "store.too_new"

	VaultUnreachable Code = "vault.unreachable"
	VaultSealed      Code = "vault.sealed"
	VaultDenied      Code = "vault.denied"
	VaultNotFound    Code = "vault.not_found"
	VaultField       Code = "vault.field_missing"

	TrustDirective   Code = "trust.directive_refused"
	TrustValue       Code = "trust.value_refused"
	TrustPath        Code = "trust.path_refused"
	TrustHost        Code = "trust.host_refused"
	TrustTLS         Code = "trust.tls_refused"
	TrustCredentials Code = "trust.credentials_refused"
	TrustSQL         Code = "trust.sql_refused"
	TrustCommand     Code = "trust.command_refused"
	TrustAccess      Code = "trust.access_refused"
	TrustOverride    Code = "trust.override_refused"
	TrustQuery       Code = "trust.query_refused"
	TrustStream      Code = "trust.stream_refused"
	TrustMask        Code = "trust.mask_unmatched"
	TrustReadOnly    Code = "trust.read_only"
	TrustToken       Code = "trust.token_refused"
	TrustScope       Code = "trust.scope_refused"
	TrustTenant      Code = "trust.tenant_refused"
	TrustConnection  Code = "trust.connection_refused"
	TrustOrigin      Code = "trust.origin_refused"
	TrustLockedOut   Code = "trust.locked_out"
	TrustRate        Code = "trust.rate_limited"
	TrustOwnChange   Code = "trust.own_change"

	PolicyFlow   Code = "policy.flow_refused"
	PolicyColumn Code = "policy.column_unmasked"
	PolicyBudget Code = "policy.budget_exceeded"

	ChangeRejected Code = "change.rejected"
	ChangeExpired  Code = "change.expired"
	ChangeDecided  Code = "change.already_decided"

	AuditBroken Code = "audit.chain_broken"

	LintSecret   Code = "lint.literal_secret"
	LintAppend   Code = "lint.full_read_appended"
	LintParam    Code = "lint.param_unused"
	LintConstant Code = "lint.constant_condition"
	LintLoop     Code = "lint.sink_is_source"

	RepairStale      Code = "repair.plan_stale"
	RepairDataPath   Code = "repair.data_path_fix_refused"
	RepairUnselected Code = "repair.not_selected"
	RepairEdit       Code = "repair.edit_refused"
)

// Exit is the status that a command ends with.
type Exit int

// The exit statuses.
const (
	ExitFailed      Exit = 1
	ExitInvalid     Exit = 2
	ExitUnavailable Exit = 3
)

// Description is a code's entry in the catalog.
type Description struct {
	Code    Code   `json:"code"`
	Exit    Exit   `json:"exit"`
	Meaning string `json:"meaning"`
	// Remedy is the suggestion for an error that has no better one.
	Remedy string `json:"remedy"`
}

var catalog = []Description{
	{Unavailable, ExitUnavailable, "Something that the operation needs cannot be reached.", "Check that it is running, then try again."},
	{InvalidArgument, ExitInvalid, "An argument or flag is missing, unknown or of the wrong type.", "Compare the call with the tool's input schema or the command's --help."},
	{NotFound, ExitInvalid, "The named run, connector, stream or file does not exist.", "List what exists and use one of those names."},
	{Cancelled, ExitFailed, "The work was stopped on request.", "Run it again when ready; uncommitted rows were discarded."},
	{Internal, ExitFailed, "A defect in Penstock.", "Report it, with the log from stderr."},

	{ConfigParse, ExitInvalid, "The pipeline file is not valid YAML or JSON.", "Mend the syntax at the given line."},
	{ConfigTooLarge, ExitInvalid, "The pipeline file is past a limit on size, nesting or aliases.", "Split it into smaller pipelines."},
	{ConfigUnresolved, ExitInvalid, "A directive names a variable, file or param that has no value.", "Give it a value, or remove the directive."},
	{ConfigUnsupported, ExitInvalid, "A Conduit or faucet file asks for something that Penstock cannot honour.", "Remove it, then convert the file and write that part in Penstock's own terms."},
	{ConfigDiffers, ExitInvalid, "A warning: a part of a Conduit or faucet file is not applied, or is met in another way.", "Check that nothing depends on it."},
	{FieldUnknown, ExitInvalid, "A key is not known at this place.", "Remove the key, or look it up with get_connector_schema."},
	{FieldRequired, ExitInvalid, "A required key is missing.", "Add the key."},
	{FieldInvalid, ExitInvalid, "A value has the wrong type or is not allowed.", "Look the setting up with get_connector_schema."},
	{FieldRenamed, ExitInvalid, "A key goes by another name in Penstock.", "Rename the key."},
	{FieldTooLong, ExitInvalid, "A value is longer than its limit.", "Shorten it."},

	{SourceUnreachable, ExitUnavailable, "The source did not answer, or the connection broke.", "Check the address and that the server is up."},
	{SourceDenied, ExitUnavailable, "The source refused the login or the read.", "Check the credentials and their permissions."},
	{SourceNotFound, ExitUnavailable, "The source's file, database, table or sheet does not exist.", "Check the name; relative paths start at the workspace."},
	{SourceQuery, ExitInvalid, "The query is not one valid, read-only statement.", "Give a single SELECT."},
	{SourceTimeout, ExitFailed, "The query ran past its time limit.", "Make the query cheaper, or raise query_timeout."},
	{SourceBusy, ExitUnavailable, "Something else holds what the source needs, for now.", "Wait a moment, then try again."},
	{SourceGap, ExitFailed, "The source's log no longer reaches back to the position, so changes may be missing.", "Run with resync to copy the stream again."},
	{SourceReplaced, ExitFailed, "The position belongs to another database, table, file, cursor or read mode.", "Undo that change, or run with resync to copy the stream again."},
	{SourceCursor, ExitFailed, "The cursor's type or values do not suit an incremental read.", "Choose another cursor, or set cursor_fallback or lookback."},
	{SourceStale, ExitFailed, "Rows that were already copied have changed, as by a new column's default, and the source sent nothing for them.", "Run with resync to copy the stream again."},
	{SourceUnprepared, ExitUnavailable, "The server or the table is not set up for its changes to be read.", "Run the SQL in the suggestion, or choose another read mode."},
	{SourceSlot, ExitFailed, "A warning: the source keeps its log for this pipeline, which fills its disk if the pipeline stops running.", "Keep running it, or remove the slot with the SQL in the suggestion."},
	{SourceRecords, ExitFailed, "A response does not have its records where the settings say.", "Set records to one of the paths that the message lists."},
	{SourcePaging, ExitFailed, "The pages do not end or, as a warning, may have ended too soon.", "Mend pagination by what the message says of the response."},
	{SourceFailed, ExitFailed, "Reading failed part way.", "Mend the cause in the message and run again."},

	{DataMalformed, ExitFailed, "The input breaks its format's rules.", "Mend the input at the given place, or set format if it is of another kind."},
	{DataEncoding, ExitFailed, "The input is not text in the expected encoding.", "Set encoding on the source, such as windows-1252."},
	{DataAmbiguous, ExitFailed, "The input can be read in more than one way.", "Add the setting that says which is meant."},
	{DataMismatch, ExitFailed, "A value does not fit its column's type.", "Mend the value, or declare a wider type."},
	{DataTooLarge, ExitFailed, "A row, a value or the number of columns is past its limit.", "Check that the input is what you meant to read."},
	{DataUnsupported, ExitFailed, "The input uses a feature or type that cannot be carried faithfully.", "Convert or leave out that part."},
	{DataSkipped, ExitFailed, "A warning: part of the input was not taken as rows, such as a title, empty lines, or a folder's links and files of other kinds.", "Nothing, if that was meant."},
	{DataFormula, ExitFailed, "A warning: a CSV cell holds text that a spreadsheet would run as a formula.", "Set formulas on the sink."},
	{ColumnUnknown, ExitInvalid, "A setting names a column that the rows do not have.", "Preview the source to see its columns."},
	{ColumnConflict, ExitFailed, "Two columns would get the same name.", "Rename or drop one of them."},

	{TransformFailed, ExitFailed, "A transform could not handle a row.", "Mend the row, or guard the transform with when."},
	{CheckFailed, ExitFailed, "A row does not meet the condition of a check.", "Mend the row, or set dlq to keep such rows aside."},
	{ValueAbsent, ExitFailed, "A change leaves out a value that a transform needs.", "Have the source log whole rows, then resync the stream."},
	{LookupEmpty, ExitFailed, "The source of a join has no rows.", "Mend that source, or set allow_empty on the join if that is meant."},

	{SinkUnreachable, ExitUnavailable, "The sink did not answer, or the connection broke.", "Check the address and that the server is up."},
	{SinkDenied, ExitUnavailable, "The sink refused the login or the write.", "Check the credentials and their permissions."},
	{SinkBusy, ExitUnavailable, "Another run or program is writing to the same target.", "Wait for it to end, then run again."},
	{SinkNotEmpty, ExitInvalid, "The target holds data, and no write mode says what to do with it.", "Set write to overwrite, append or upsert."},
	{SinkEmpty, ExitFailed, "An overwrite would replace rows with none.", "Set allow_empty on the sink if that is meant."},
	{SinkKey, ExitInvalid, "The write mode needs a key, and there is none that it can use.", "Set key on the sink."},
	{SinkDrift, ExitFailed, "The rows' columns differ from the target's. As a warning: the target was changed to fit, or columns were left out.", "Set on_drift to evolve, or change the target."},
	{SinkRejected, ExitFailed, "The sink cannot store a row.", "Mend the row, or keep it for a replay with dlq."},
	{SinkUntested, ExitFailed, "A warning: a dry run could not tell whether part of the run would work.", "Nothing: a run that fails leaves the sink as it was."},
	{SinkConflict, ExitFailed, "The write lost to another transaction, as in a deadlock, and may succeed next time.", "Run it again."},
	{SinkFenced, ExitUnavailable, "A later run of the pipeline has taken the sink over, and this one wrote no more.", "Nothing, if that was meant. Two pipelines that write to one target need different names."},
	{SinkReplaced, ExitFailed, "The table or file that the position stands for is gone, or has been replaced.", "Put it back, or run with resync to copy the stream again."},
	{SinkUnsettled, ExitUnavailable, "The reply to a commit was lost, and the sink cannot tell whether it took place.", "Look at the target before running again."},
	{SinkFailed, ExitFailed, "Writing failed part way.", "Mend the cause in the message and run again."},
	{SinkUnrehearsed, ExitFailed, "A dry run left the sink out, because it cannot tell what a run would do.", "Try the pipeline on a target that does not matter."},

	{PluginUnusable, ExitUnavailable, "A plugin cannot be started, or speaks another version of the protocol.", "Build it again, for this machine and with this release's packages."},
	{PluginCrashed, ExitFailed, "A plugin ended before its work did. Nothing past the last commit counts.", "Mend what its stderr reports, and run again."},
	{PluginHung, ExitFailed, "A plugin gave no answer in time, and was ended.", "Mend the plugin or, if it is only slow, raise plugin_timeout."},
	{PluginProtocol, ExitFailed, "A plugin sent something that the protocol does not allow.", "Mend the plugin. It may print to stderr only."},
	{PluginLimit, ExitFailed, "A processor plugin ran out of memory.", "Mend the plugin, or raise plugin_memory_mib."},

	{VerifyMismatch, ExitFailed, "The sink does not hold what the source has, and not by lag.", "The result lists what differs. Run the pipeline again, with resync if it keeps a position."},
	{VerifyUnsupported, ExitInvalid, "The sink cannot be read back, or holds no copy of the source's rows.", "Verify a pipeline that copies rows into a table or a file."},
	{VerifyIncomplete, ExitFailed, "The comparison did not come to a verdict.", "Verify one stream at a time, or run the command penstock verify, which has no time limit."},

	{RunInterrupted, ExitFailed, "The process ended before its run did.", "Run it again; uncommitted rows were discarded."},
	{RunActive, ExitUnavailable, "A run of this pipeline is under way.", "Wait for it to end, or cancel it."},
	{RunRetried, ExitFailed, "A warning: the run met a passing failure, and went on from its last commit.", "No action is needed, unless it keeps happening."},
	{RunParams, ExitFailed, "A warning: a param of the transforms has another value than in the last run, and the rows before the position are not read again for it.", "Give each value a target of its own, or run with resync."},
	{RunSkipped, ExitFailed, "The stream was not run, because its parent or a stream that it depends on has failed.", "Mend that one, and run again."},
	{RunStalled, ExitFailed, "The run is still waiting for its source or its sink, for longer than is usual.", "Nothing, if a very large commit or a slow query explains it. Otherwise look for a lock or a dead connection; start makes new connections."},
	{RunQueueFull, ExitUnavailable, "As many runs are waiting as the server allows.", "Try again when some have ended, or raise --max-queued or --max-runs."},

	{PlanStale, ExitInvalid, "The hash is not that of this change to the pipeline as it is now, so nothing was changed.", "Call deploy again, read its plan, and pass its hash with the same arguments."},
	{PlanDeployed, ExitInvalid, "A deployed pipeline has the config's name, and so its positions.", "Change it with deploy and apply, run it by pipeline in place of config, or use another name."},
	{PlanUnconfirmed, ExitInvalid, "The plan was not applied, because nobody agreed to it.", "Read it with deploy, and pass its hash to apply."},
	{PlanUndecided, ExitUnavailable, "The change is under way, but its outcome was not known in time. If the revision cannot start, the one before it runs again.", "Follow it with inspect."},

	{TemplateDraft, ExitInvalid, "The template or version is a draft, which runs only when it is asked for by its number or a channel.", "Launch it with release_template, or give its version."},
	{TemplateDeprecated, ExitInvalid, "A warning: the template's version is deprecated, though it still runs.", "Use another version or template; get_template shows them."},

	{DLQFull, ExitFailed, "More rows were refused than dlq.max lets wait, or than dlq.window allows. The stream stopped at its last commit, and nothing is lost.", "Mend the cause, replay or discard the dead letters, or raise the limit; then run again."},
	{DLQHeld, ExitFailed, "A warning: a dead letter was not replayed, because that could do damage.", "list_dead_letters gives the reason for each."},
	{DLQAgain, ExitFailed, "A warning: a dead letter was replayed and refused again, so it still waits.", "list_dead_letters gives its new cause. Mend that, and replay again."},

	{StoreKey, ExitUnavailable, "The store key is missing, or is not the one that sealed the revisions and dead letters.", "Restore PENSTOCK_STORE_KEY or the .key file beside the store, or drop the letters with penstock dlq discard --all."},
	{StoreFailed, ExitUnavailable, "The store cannot be opened, read or written.", "Check --store, the workspace's permissions, and that its disk has room."},
	{StoreNewer, ExitUnavailable, "The store was written by a later release.", "Use that release, or another store."},

	{VaultUnreachable, ExitUnavailable, "Vault did not answer, or not as Vault does.", "Check VAULT_ADDR, VAULT_CACERT and that the server is up."},
	{VaultSealed, ExitUnavailable, "Vault is sealed.", "Have its operator unseal it."},
	{VaultDenied, ExitUnavailable, "Vault refused the token or the read.", "Check the path, VAULT_TOKEN, VAULT_NAMESPACE and the token's policy."},
	{VaultNotFound, ExitInvalid, "Vault has no KV version 2 secret at the path.", "Check the path."},
	{VaultField, ExitInvalid, "The secret in Vault has no such field.", "Check the name after the #."},

	{TrustDirective, ExitUnavailable, "An untrusted config may not read variables, files or Vault.", "Use a connection, or ask the operator for --allow-env or --allow-path."},
	{TrustValue, ExitInvalid, "A param, a variable's override or a parent row's value would break out of the path or URL where it stands.", "Give a plain name."},
	{TrustPath, ExitUnavailable, "The config may not use this local path.", "Use a connection, or ask the operator for --allow-path."},
	{TrustHost, ExitUnavailable, "The config may not reach this address.", "Use a connection, or ask the operator for --allow-host."},
	{TrustTLS, ExitUnavailable, "An untrusted config must verify the server's certificate.", "Verify it, use a connection, or ask the operator for --allow-host."},
	{TrustCredentials, ExitUnavailable, "An untrusted config may not log in as the process itself.", "Write the whole address and login, or use a connection."},
	{TrustSQL, ExitUnavailable, "An untrusted query may not call a function that can have effects, or run without a time limit.", "Leave that out of the query."},
	{TrustCommand, ExitUnavailable, "An untrusted config may not start a program.", "Use a connection."},
	{TrustAccess, ExitUnavailable, "The connection may not be used in this direction.", "Ask the operator to change its access in penstock.yaml."},
	{TrustOverride, ExitUnavailable, "The setting is the connection's to decide.", "Remove the setting."},
	{TrustQuery, ExitUnavailable, "A connection with streams or masks takes no query.", "Read a table, and use transforms."},
	{TrustStream, ExitUnavailable, "The connection does not offer this table or file.", "discover lists what it offers."},
	{TrustMask, ExitUnavailable, "A masked column is gone and may have been renamed, or its rule covers only a link, so nothing is read.", "Ask the operator to bring the mask in penstock.yaml up to date."},
	{TrustToken, ExitUnavailable, "The server got no token, or not one that it knows.", "Send Authorization: Bearer TOKEN; a command takes --api-token-file."},
	{TrustReadOnly, ExitUnavailable, "The operation writes, and this caller may only read.", "Ask the operator for --allow-mutations (on serve, --mcp-allow-mutations) and, over the network, the role operator."},
	{TrustScope, ExitUnavailable, "The caller's role does not hold the scope that this needs.", "Ask an admin to do it."},
	{TrustTenant, ExitUnavailable, "A tenant's principal only runs registered templates, as they are.", "Use run_template with params, or ask the operator for a template that does it."},
	{TrustConnection, ExitUnavailable, "The caller is limited to certain connections, and this needs something else.", "Use those that list_connectors shows."},
	{TrustOrigin, ExitUnavailable, "The request's Host or Origin is not this server's.", "Behind a proxy, give the server its address with --public-url."},
	{TrustLockedOut, ExitUnavailable, "Too many requests from this address had no valid token.", "Wait for as long as Retry-After says, then use a valid token."},
	{TrustRate, ExitUnavailable, "The principal has made more requests than its rate limit allows.", "Wait for as long as Retry-After says, or ask the operator to raise --rate-limit."},
	{TrustOwnChange, ExitUnavailable, "Nobody decides on their own change request.", "Have another admin do it, or run the command in the server's workspace without --api-address."},

	{PolicyFlow, ExitUnavailable, "The operator's policy does not let this source flow to this sink.", "Use a sink that the policy allows, or ask the operator."},
	{PolicyColumn, ExitUnavailable, "A labelled column would reach a sink that may have it only masked.", "Mask the column, or drop it."},
	{PolicyBudget, ExitUnavailable, "The run would write or delete more rows than the operator's policy allows.", "Move fewer rows, or ask the operator to raise the budget."},

	{ChangeRejected, ExitUnavailable, "An admin has rejected the change request.", "Read the reason, and ask for something else."},
	{ChangeExpired, ExitFailed, "The change request was not approved in time.", "Make the call again."},
	{ChangeDecided, ExitInvalid, "The change request is no longer waiting for a decision.", "See how it ended with get_run."},

	{AuditBroken, ExitFailed, "Entries of the audit trail have been edited or removed.", "Find out who can write to the store, and compare it with a backup."},

	{LintSecret, ExitInvalid, "A warning: a password or key is written in the file, or comes from a param that is not secret.", "Take it from ${secret:NAME}, or use a connection."},
	{LintAppend, ExitInvalid, "A warning: each run reads every row and adds it to the sink again.", "Set write to overwrite or upsert."},
	{LintParam, ExitInvalid, "A warning: a param is declared and never used.", "Use it as ${param.NAME}, or remove it."},
	{LintConstant, ExitInvalid, "A warning: a condition or comparison gives the same result for every row.", "Write a column's name without quotes."},
	{LintLoop, ExitInvalid, "A warning: the sink replaces or appends to the very file or table that is read.", "Write to another one."},

	{RepairStale, ExitInvalid, "The hash is not that of this config's repair plan.", "Call repair again, and pass its hash with the same config."},
	{RepairDataPath, ExitInvalid, "The fix changes which data is read or written, so no tool applies it.", "Edit the config yourself, or have a person run penstock pipelines repair --apply --escalate."},
	{RepairUnselected, ExitInvalid, "The fix would restart a running pipeline, so it is applied only when asked for.", "Name its configPath in select."},
	{RepairEdit, ExitInvalid, "The text cannot be edited at this place without changing something else, such as what an alias repeats.", "Make the edit by hand."},
}

// Catalog lists every code.
func Catalog() []Description { return slices.Clone(catalog) }

// Transient reports whether the same work may succeed later, with nothing mended.
func (c Code) Transient() bool {
	return c == SourceUnreachable || c == SourceBusy || c == SinkUnreachable || c == SinkConflict
}

// Describe returns the code's entry. A plugin's own code counts as a failure while running.
func (c Code) Describe() Description {
	if i := slices.IndexFunc(catalog, func(d Description) bool { return d.Code == c }); i >= 0 {
		return catalog[i]
	}
	return Description{Code: c, Exit: ExitFailed}
}
