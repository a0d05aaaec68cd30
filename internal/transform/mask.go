package transform

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"unicode/utf8"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// hidden has one length for all values, so that it does not give theirs away.
const hidden = "***"

type maskSettings struct {
	Columns []string `json:"columns" required:"true" example:"[email]" formerly:"fields,field,column" doc:"The columns to mask. They become text; NULL stays NULL."`
	Method  string   `json:"method" default:"redact" enum:"redact,hash,partial" formerly:"mode,strategy,action" doc:"redact writes ***; hash writes the HMAC-SHA-256 under key, in hex; partial writes *** and the value's end."`
	Key     string   `json:"key" secret:"true" example:"${env:MASK_KEY}" formerly:"salt,secret,mask_key" doc:"The secret that hash needs. The same key and text always give the same hash."`
	Keep    int      `json:"keep" default:"4" min:"1" max:"64" formerly:"keep_last,show,reveal" doc:"How many characters partial shows. It shows none unless the value has more than twice as many."`
	Lenient
}

func newMask(settings maskSettings) (connector.Transform, error) {
	refs, findings := settings.listed(settings.Columns)
	switch {
	case settings.Method == "hash" && settings.Key == "":
		findings = append(findings, fault.New(fault.FieldRequired, "hash needs a key, or anyone could hash guesses and compare").
			At("key").Suggest("Add key: ${env:MASK_KEY}, with a long random value in that variable."))
	case (settings.Method == "redact" || settings.Method == "partial") && settings.Key != "":
		findings = append(findings, fault.New(fault.FieldInvalid, "the method %s has no use for a key", settings.Method).
			At("method").Suggest("Set method: hash, or remove key."))
	}
	masker := &rewriter{to: record.String, start: settings.writer}
	if settings.Method == "hash" {
		masker.keepsApart = hasOwnText
	}
	return rewrite{references: refs, plan: func(int, record.Field) *rewriter { return masker }}, findings.Err()
}

// Mask does to one column what the mask transform does by default.
func Mask(column *record.Column, method, key string) record.Column {
	const keep = 4
	masker := &rewriter{to: record.String, start: maskSettings{Method: method, Key: key, Keep: keep}.writer}
	masked, _ := rewrite{}.column(masker, "", column, nil) // no cell fails
	return masked
}

func (s maskSettings) writer() cellWriter {
	var text []byte
	hide := s.hider()
	return func(to, from *record.Column, row int) *fault.Error {
		var isNull bool
		if text, isNull = plainText(text[:0], from, row); isNull {
			to.AppendNull()
		} else {
			to.AppendBuilt(hide(to.Data, text))
		}
		return nil
	}
}

// hider returns a function that appends what stands for text. One goroutine may use it.
func (s maskSettings) hider() func(dst, text []byte) []byte {
	switch s.Method {
	case "hash":
		mac, sum := hmac.New(sha256.New, []byte(s.Key)), make([]byte, 0, sha256.Size)
		return func(dst, text []byte) []byte {
			mac.Reset()
			mac.Write(text)
			return hex.AppendEncode(dst, mac.Sum(sum))
		}
	case "partial":
		return func(dst, text []byte) []byte {
			shown := len(text)
			if utf8.RuneCount(text) > 2*s.Keep {
				for range s.Keep {
					_, size := utf8.DecodeLastRune(text[:shown])
					shown -= size
				}
			}
			return append(append(dst, hidden...), text[shown:]...)
		}
	}
	return func(dst, _ []byte) []byte { return append(dst, hidden...) }
}
