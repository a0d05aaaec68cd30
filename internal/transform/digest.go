package transform

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

type digestSettings struct {
	Columns  []string `json:"columns" required:"true" example:"[email]" formerly:"fields" doc:"The columns to replace. They become text; NULL stays NULL."`
	Salt     string   `json:"salt" secret:"true" example:"${env:SALT}" doc:"Text that is put before each value's."`
	Encoding string   `json:"encoding" default:"hex" enum:"hex,base64" doc:"How the digest is spelt."`
	Lenient
}

// newDigest is apart from mask, since whoever can guess a value can test the guess, and a policy must not count it as hidden.
func newDigest(settings digestSettings) (connector.Transform, error) {
	refs, findings := settings.listed(settings.Columns)
	encode := hex.AppendEncode
	if settings.Encoding == "base64" {
		encode = base64.StdEncoding.AppendEncode
	}
	digester := &rewriter{to: record.String, keepsApart: hasOwnText, start: func() cellWriter {
		text := []byte(settings.Salt)
		return func(to, from *record.Column, row int) *fault.Error {
			var isNull bool
			if text, isNull = plainText(text[:len(settings.Salt)], from, row); isNull {
				to.AppendNull()
			} else {
				sum := sha256.Sum256(text)
				to.AppendBuilt(encode(to.Data, sum[:]))
			}
			return nil
		}
	}}
	return rewrite{references: refs, plan: func(int, record.Field) *rewriter { return digester }}, findings.Err()
}
