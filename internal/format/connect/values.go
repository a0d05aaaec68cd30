package connect

import (
	"bytes"
	"crypto/md5"
	"encoding/base64"
	"fmt"
	"slices"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// Values has a value, a null or nothing for each of some messages.
type Values interface {
	// Has reports whether the row's is a value.
	Has(row int) bool
	// Typed reports whether they came with a schema, and Structs whether they can be opened.
	Typed() bool
	Structs() bool
	// Open returns the structs' members, which are absent in the rows without a struct.
	Open() (Members, *fault.Error)
	// Column returns them in their type. Those that stand for a value that was left out are absent.
	Column(name string, leftOut *Placeholder) (record.Field, record.Column, *fault.Error)
}

// Named is a member of some structs.
type Named struct {
	Name string
	Values
}

// Members is what Open returns.
type Members []Named

// Get returns nil for a name that none has.
func (m Members) Get(name string) Values {
	if i := slices.IndexFunc(m, func(member Named) bool { return member.Name == name }); i >= 0 {
		return m[i].Values
	}
	return nil
}

// Unlike is the error for messages that can only be read apart from each other.
func Unlike() *fault.Error {
	return fault.New(fault.DataMismatch, "the messages have different schemas")
}

// Placeholder is what Debezium writes for a value that the database's log leaves out.
type Placeholder struct {
	text string
	// texts has its spellings as a string, and spelt its bytes as an array of numbers prints them.
	texts []string
	spelt string
}

// NewPlaceholder takes the text of Debezium's unavailable.value.placeholder.
func NewPlaceholder(text string) *Placeholder {
	// An array of UUIDs has the one that Java makes of a name.
	id := md5.Sum([]byte(text))
	id[6], id[8] = id[6]&0x0f|0x30, id[8]&0x3f|0x80
	quoted := record.AppendJSONString(nil, []byte(text))
	return &Placeholder{text: text, spelt: fmt.Sprintf("%d", []byte(text)),
		texts: []string{text, base64.StdEncoding.EncodeToString([]byte(text)), string(record.AppendUUID(nil, id[:])), fmt.Sprintf("{%s:%s}", quoted, quoted)}}
}

// Is reports whether a value is the placeholder, in the form that its type gives it.
func (p *Placeholder) Is(value any) bool {
	switch v := value.(type) {
	case string:
		return slices.Contains(p.texts, v)
	case []byte:
		return string(v) == p.text
	case []any:
		return (len(v) == 1 && p.Is(v[0])) || (len(v) == len(p.text) && fmt.Sprint(v) == p.spelt)
	case map[string]any:
		return len(v) == 1 && v[p.text] != nil
	}
	return false
}

// mayBe spares most JSON values a closer look.
func (p *Placeholder) mayBe(text []byte) bool {
	if text[0] == '[' && bytes.Count(text, []byte{','}) == len(p.text)-1 {
		return true
	}
	return len(text) >= len(p.text) && len(text) < 4*len(p.text)+64 && slices.ContainsFunc(p.texts, func(form string) bool { return bytes.Contains(text, []byte(form)) })
}
