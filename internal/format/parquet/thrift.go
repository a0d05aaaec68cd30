package parquet

import (
	"errors"

	"github.com/parquet-go/parquet-go/encoding/thrift"
)

// decodeThrift reads one structure from the start of data, and returns its length. The result points into data.
func decodeThrift(data []byte, into any) (int, error) {
	// The decoder trusts a list's stated length and recurses without limit, so both are checked first.
	reader := new(thrift.CompactProtocol).NewReaderFromBytes(data)
	if err := walkThrift(reader, thrift.STRUCT, 0); err != nil {
		return 0, err
	}
	reader.ResetBytes(data)
	err := thrift.NewDecoder(reader).Decode(into)
	return reader.BytesRead(), err
}

func walkThrift(r thrift.Reader, kind thrift.Type, depth int) (err error) {
	const deepest = 32
	if depth > deepest {
		return errors.New("structures are nested too deeply")
	}
	switch kind {
	case thrift.TRUE, thrift.FALSE, thrift.I8:
		_, err = r.ReadInt8()
	case thrift.I16, thrift.I32, thrift.I64:
		_, err = r.ReadInt64()
	case thrift.DOUBLE:
		_, err = r.ReadFloat64()
	case thrift.BINARY:
		_, err = r.ReadBytes()
	case thrift.LIST, thrift.SET:
		var list thrift.List
		for list, err = r.ReadList(); err == nil && list.Size > 0; list.Size-- {
			err = walkThrift(r, list.Type, depth+1)
		}
	case thrift.STRUCT:
		return walkFields(r, depth)
	default:
		return errors.New("a value is of an unknown kind")
	}
	return err
}

func walkFields(r thrift.Reader, depth int) error {
	for {
		field, err := r.ReadField()
		if err != nil || field.Type == thrift.STOP {
			return err
		}
		if field.Type == thrift.TRUE || field.Type == thrift.FALSE {
			continue // the value is in the field's header
		}
		if err := walkThrift(r, field.Type, depth+1); err != nil {
			return err
		}
	}
}

func appendThrift(dst []byte, value any) ([]byte, error) {
	encoded, err := thrift.Marshal(new(thrift.CompactProtocol), value)
	return append(dst, encoded...), err
}
