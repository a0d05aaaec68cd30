package wire

import (
	"encoding/json"
	"net/netip"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
)

// Type says what a frame is, and so what its value is.
type Type string

// The host's requests. The plugin ends each with Done, whose value follows the arrow.
const (
	Describe   Type = "describe"    // → Description
	Build      Type = "build"       // Setup → Traits
	Read       Type = "read"        // Reading
	Reparse    Type = "reparse"     // Unreadable → a batch
	Discover   Type = "discover"    // Discovery
	Check      Type = "check"       // Checking → []Checked
	Open       Type = "open"        // Opening → Written
	Write      Type = "write"       // a batch
	Commit     Type = "commit"      // Checkpointed → Written
	Close      Type = "close"       // nothing
	ReadBack   Type = "read_back"   // Opening → Target
	Expect     Type = "expect"      // a batch → Expected and a batch
	ReadStored Type = "read_stored" // nothing
	Bind       Type = "bind"        // a stream's name and a batch without rows → Bound
	Apply      Type = "apply"       // that name and a batch → Applied and a batch
	Done       Type = "done"
)

// What a plugin may tell during a request.
const (
	Emit     Type = "emit"     // a batch
	Progress Type = "progress" // a number
	Warn     Type = "warn"     // errors
	Log      Type = "log"      // text
	Conceal  Type = "conceal"  // text
	Effect   Type = "effect"   // connector.Effect
	Found    Type = "found"    // Stream
)

// What it may ask during one. The host answers each with Reply, whose value follows the arrow, or else closes stdin.
const (
	Checkpoint Type = "checkpoint" // Checkpointed → Durable
	Settle     Type = "settle"     // → Durable
	Needs      Type = "needs"      // Stream → Needed
	Unread     Type = "unread"     // Unreadable, its cause and perhaps its key's batch
	Reject     Type = "reject"     // a row's number and its cause
	GetNote    Type = "get_note"   // Note → text
	PutNote    Type = "put_note"   // Note
	Removing   Type = "removing"   // a number
	Surplus    Type = "surplus"    // two numbers
	Wanted     Type = "wanted"     // Object → true or false
	Screen     Type = "screen"     // Screening → Screened
	Reply      Type = "reply"
)

// Kind is what a plugin may be.
type Kind string

// The kinds.
const (
	Source    Kind = "source"
	Sink      Kind = "sink"
	Transform Kind = "transform"
)

// Description has what a plugin offers.
type Description map[Kind]Offer

// Offer is a connector.Definition.
type Offer struct {
	Description string         `json:"description"`
	Tier        connector.Tier `json:"tier,omitempty"`
	Settings    setting.Field  `json:"settings"`
}

// Setup is a connector's settings and Env.
type Setup struct {
	Kind Kind `json:"kind"`
	// Settings has its directives' values in place, and Parts has by its pointer each text that had any.
	Settings    json.RawMessage   `json:"settings"`
	Parts       map[string][]Part `json:"parts,omitempty"`
	Workspace   string            `json:"workspace,omitempty"`
	Offered     []string          `json:"offered,omitempty"`
	Masks       bool              `json:"masks,omitempty"`
	Credentials bool              `json:"credentials,omitempty"`
}

// Traits answers the methods that do no I/O.
type Traits struct {
	Streams []string           `json:"streams,omitempty"`
	Read    connector.ReadMode `json:"read,omitempty"`
	PollMS  int64              `json:"poll_ms,omitempty"`
	Repeats string             `json:"repeats,omitempty"`

	Modes   map[connector.ReadMode]connector.WriteMode `json:"modes,omitempty"`
	Resumes bool                                       `json:"resumes,omitempty"`
	// Target is that of a stream named AnyStream.
	Target    string   `json:"target,omitempty"`
	Key       []string `json:"key,omitempty"`
	Rehearses bool     `json:"rehearses,omitempty"`
	ReadsBack bool     `json:"reads_back,omitempty"`
}

// AnyStream stands for a stream's name.
const AnyStream = "${stream}"

// Reading is a connector.ReadRequest.
type Reading struct {
	Stream   string              `json:"stream,omitempty"`
	Preview  bool                `json:"preview,omitempty"`
	Skip     []string            `json:"skip,omitempty"`
	From     connector.Positions `json:"from"`
	Sync     *Sync               `json:"sync,omitempty"`
	Needs    bool                `json:"needs,omitempty"`
	Tolerant bool                `json:"tolerant,omitempty"`
}

// Sync is a connector.Sync.
type Sync struct {
	Follow   bool   `json:"follow,omitempty"`
	Pipeline string `json:"pipeline"`
	Durable
}

// Durable is what a Sync says of the sink.
type Durable struct {
	Durable     connector.Positions `json:"durable"`
	Provisional bool                `json:"provisional,omitempty"`
}

// Checkpointed has nil Positions only for a commit that keeps none.
type Checkpointed struct {
	Positions connector.Positions `json:"positions"`
	CaughtUp  bool                `json:"caught_up,omitempty"`
}

// Needed is a connector.Needs.
type Needed struct {
	Key    []string `json:"key,omitempty"`
	Whole  []string `json:"whole,omitempty"`
	Target string   `json:"target,omitempty"`
}

// Unreadable is a connector.Unreadable.
type Unreadable struct {
	Stream  string `json:"stream"`
	Text    []byte `json:"text,omitempty"`
	Context []byte `json:"context,omitempty"`
}

// Note is one of the run's, or of the credentials.
type Note struct {
	Credential bool   `json:"credential,omitempty"`
	Key        string `json:"key"`
	Value      string `json:"value,omitempty"`
}

// Discovery is a connector.DiscoverRequest.
type Discovery struct {
	Selected bool     `json:"selected,omitempty"`
	Skip     []string `json:"skip,omitempty"`
	Wanted   bool     `json:"wanted,omitempty"`
}

// Stream is a connector.Stream.
type Stream struct {
	Object  Object       `json:"object"`
	Schema  Schema       `json:"schema"`
	Kind    string       `json:"kind,omitempty"`
	Pick    [2]string    `json:"pick,omitzero"`
	Rows    int64        `json:"rows"`
	Reads   []string     `json:"reads,omitempty"`
	Cursors []string     `json:"cursors,omitempty"`
	Problem *fault.Error `json:"problem,omitempty"`
}

// Checking has a Pipeline only for a sink.
type Checking struct {
	Streams  []Object           `json:"streams,omitempty"`
	Pipeline string             `json:"pipeline,omitempty"`
	Read     connector.ReadMode `json:"read,omitempty"`
}

// Checked is a connector.Check.
type Checked struct {
	Name    string       `json:"name"`
	Passed  string       `json:"passed,omitempty"`
	Problem *fault.Error `json:"problem,omitempty"`
}

// Opening is a connector.OpenRequest.
type Opening struct {
	Pipeline  string              `json:"pipeline"`
	Read      connector.ReadMode  `json:"read,omitempty"`
	Part      string              `json:"part,omitempty"`
	Run       string              `json:"run,omitempty"`
	Keys      map[string][]string `json:"keys,omitempty"`
	Resync    []string            `json:"resync,omitempty"`
	Streams   []string            `json:"streams,omitempty"`
	Adding    bool                `json:"adding,omitempty"`
	Tolerant  bool                `json:"tolerant,omitempty"`
	TakesOver bool                `json:"takes_over,omitempty"`
	Blind     bool                `json:"blind,omitempty"`
	Removing  bool                `json:"removing,omitempty"`
	Surplus   bool                `json:"surplus,omitempty"`
	Rehearse  bool                `json:"rehearse,omitempty"`
	// Object is the stream to read back.
	Object Object `json:"object,omitzero"`
}

// Written is what a writer says of itself.
type Written struct {
	Held       connector.Positions `json:"held,omitempty"`
	PatienceMS int64               `json:"patience_ms,omitempty"`
}

// Target is a connector.Target.
type Target struct {
	ID        string `json:"id"`
	Name      string `json:"name"`
	Objects   bool   `json:"objects,omitempty"`
	Versioned bool   `json:"versioned,omitempty"`
}

// Expected is a connector.Expected, without its batch.
type Expected struct {
	Kept     []Kept   `json:"kept,omitempty"`
	LeftOut  []string `json:"left_out,omitempty"`
	Distinct bool     `json:"distinct,omitempty"`
}

// Kept is a connector.Kept.
type Kept struct {
	Type      ColumnType `json:"type"`
	Defaulted bool       `json:"defaulted,omitempty"`
}

// Screening asks one thing of a connector.Screen. With a batch of one column, it asks for that masked.
type Screening struct {
	Beyond    bool                 `json:"beyond,omitempty"`
	Path      *string              `json:"path,omitempty"`
	Peer      *Peer                `json:"peer,omitempty"`
	Privilege *connector.Privilege `json:"privilege,omitempty"`
	Object    Object               `json:"object,omitzero"`
	Cursor    *string              `json:"cursor,omitempty"`
}

// Peer is a connector.Peer.
type Peer struct {
	Host       string     `json:"host"`
	Port       string     `json:"port"`
	IP         netip.Addr `json:"ip,omitzero"`
	Unverified bool       `json:"unverified,omitempty"`
}

// Screened is the answer.
type Screened struct {
	Root    string       `json:"root,omitempty"`
	Refusal *fault.Error `json:"refusal,omitempty"`
}

// Bound is a connector.Binding. An output column without an entry in Inputs may be made of any.
type Bound struct {
	Schema     Schema              `json:"schema"`
	Inputs     map[string][]string `json:"inputs,omitempty"`
	Keeps      []string            `json:"keeps,omitempty"`
	Reads      []string            `json:"reads,omitempty"`
	Drops      bool                `json:"drops,omitempty"`
	Multiplies bool                `json:"multiplies,omitempty"`
	Missing    fault.List          `json:"missing,omitempty"`
}

// Applied is a connector.Applied, without its batch.
type Applied struct {
	From     []int       `json:"from"`
	Rejected []Rejection `json:"rejected,omitempty"`
}

// Rejection is a row that a transform has refused.
type Rejection struct {
	Row   int         `json:"row"`
	Cause fault.Error `json:"cause"`
}
