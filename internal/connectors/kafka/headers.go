package kafka

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// appendHeaders spells them as a list, since a name may repeat and their order counts.
func appendHeaders(dst []byte, headers []kgo.RecordHeader) ([]byte, *fault.Error) {
	dst = append(dst, '[')
	for i, header := range headers {
		if !utf8.ValidString(header.Key) {
			return nil, fault.New(fault.DataEncoding, "the name of one of its headers is not UTF-8").Suggest("Leave headers out of metadata.")
		} else if i > 0 {
			dst = append(dst, ',')
		}
		switch dst = record.AppendJSONString(append(dst, `{"key":`...), []byte(header.Key)); {
		case header.Value == nil:
			dst = append(dst, `,"value":null}`...)
		case utf8.Valid(header.Value):
			dst = append(record.AppendJSONString(append(dst, `,"value":`...), header.Value), '}')
		default:
			dst = append(base64.StdEncoding.AppendEncode(append(dst, `,"base64":"`...), header.Value), `"}`...)
		}
	}
	return append(dst, ']'), nil
}

// parseHeaders is the way back.
func parseHeaders(text []byte) (headers []kmsg.Header, _ *fault.Error) {
	var list []struct {
		Key, Value *string
		Base64     []byte
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	valid := json.Valid(text) && decoder.Decode(&list) == nil
	for _, header := range list {
		if valid = valid && header.Key != nil && (header.Value == nil || header.Base64 == nil); !valid {
			break
		} else if header.Value != nil {
			header.Base64 = append([]byte{}, *header.Value...)
		}
		headers = append(headers, kmsg.Header{Key: *header.Key, Value: header.Base64})
	}
	if !valid {
		return nil, fault.New(fault.SinkRejected, "%s is not a list of headers", headersColumn).InField(headersColumn).
			Suggest(`Write it as [{"key": "name", "value": "text"}], with base64 in place of value for bytes.`)
	}
	return headers, nil
}
