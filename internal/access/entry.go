package access

import (
	"time"

	"github.com/penstock-io/penstock/fault"
)

// Entry is one in the audit trail. It holds names, codes and hashes, and never a message, which could quote a row.
// Its JSON is stored.
type Entry struct {
	Seq int64     `json:"seq"`
	At  time.Time `json:"at"`
	// Principal is "" for a request that had no valid token.
	Principal string `json:"principal"`
	For       string `json:"for,omitempty"`
	Tenant    string `json:"tenant,omitempty"`
	Address   string `json:"address,omitempty"`
	Door      Door   `json:"door"`
	// Action is an operation's name, or a method of MCP.
	Action string `json:"action"`
	Subject
	Outcome  Outcome    `json:"outcome"`
	Code     fault.Code `json:"code,omitempty"`
	RunID    string     `json:"run_id,omitempty"`
	ChangeID string     `json:"change_id,omitempty"`
	// Pruned, if set, says that the entries up to this one were deleted on purpose.
	Pruned int64 `json:"pruned,omitempty"`
	// Previous is the Hash of the entry before, and Hash the SHA-256 of this one's JSON without it.
	Previous string `json:"previous"`
	Hash     string `json:"hash,omitempty"`
}

// Subject is what a call was about.
type Subject struct {
	Target string `json:"target,omitempty"`
	// ConfigHash is the SHA-256 of the config's text, with *** for any secret in it.
	ConfigHash string `json:"config_hash,omitempty"`
}

// Door is the way by which a call came.
type Door string

// The doors. Approval is for a write that a server carries out once it has been approved.
const (
	Command  Door = "command"
	Stdio    Door = "stdio"
	MCP      Door = "mcp"
	REST     Door = "rest"
	GRPC     Door = "grpc"
	Console  Door = "console"
	Folder   Door = "folder"
	Approval Door = "approval"
)

// Request is the action of one that has reached no operation.
const Request = "request"

// Outcome is how a call went.
type Outcome string

// The outcomes. A write has Started before it changes anything, and another entry afterwards.
const (
	Started Outcome = "started"
	OK      Outcome = "ok"
	Held    Outcome = "pending_approval"
	Denied  Outcome = "denied"
	Failed  Outcome = "failed"
)

// Choices lists them.
func (Outcome) Choices() []string {
	return []string{string(Started), string(OK), string(Held), string(Denied), string(Failed)}
}
