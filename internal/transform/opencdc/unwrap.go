package opencdc

import (
	"slices"
	"strconv"

	"github.com/penstock-io/penstock/fault"
)

// ReadAt is the metadata that says when a record was read, in nanoseconds since 1970.
const ReadAt = "opencdc.readAt"

// wrapped returns the object that a field holds or spells, which must have these members.
func (o Object) wrapped(path Path, required ...string) (inner Object, _ *fault.Error) {
	err := o.Edit(path, func(f Field) (err *fault.Error) {
		inner, err = structured(f.value(), path.IsData(), path.String())
		return err
	})
	if err != nil {
		return nil, err
	}
	return inner, inner.require(required...)
}

func (o Object) require(names ...string) *fault.Error {
	for _, name := range names {
		if o[name] == nil {
			return mismatch("the wrapped record has no %s", name)
		}
	}
	return nil
}

// payloadOf returns the object that Kafka Connect puts beside its schema.
func (o Object) payloadOf(path Path) ([]byte, *fault.Error) {
	envelope, err := o.wrapped(path, Payload)
	if err == nil && envelope[Payload][0] != '{' {
		err = mismatch("the wrapped record's payload is not an object")
	}
	return envelope[Payload], err
}

// become gives the record an operation and a payload. Raw says that their strings are base64 already.
func (o Object) become(operation []byte, sides Object, raw bool) *fault.Error {
	if !slices.Contains(Operations(), string(textOf(operation))) {
		return mismatch("the wrapped record's operation is not known")
	}
	o[Operation], o[Payload] = Quote(textOf(operation)), nil
	for _, side := range []string{Before, After} {
		if err := o.adopt(Path{Payload, side}, sides[side], raw); err != nil {
			return err
		}
	}
	return nil
}

func (o Object) adopt(path Path, value []byte, raw bool) *fault.Error {
	return o.Edit(path, func(f Field) *fault.Error {
		if IsNull(value) {
			return f.Remove()
		} else if value[0] != '"' {
			return f.Set(value)
		}
		data, err := bytesOf(value, raw, "the wrapped "+path.String())
		if err != nil {
			return err
		}
		return f.setBytes(data)
	})
}

// UnwrapOpenCDC replaces all of the record but its position with the one in a field.
func (o Object) UnwrapOpenCDC(path Path) *fault.Error {
	inner, err := o.wrapped(path, Operation, Metadata, Payload)
	if err != nil {
		return err
	}
	metadata, err := Open(inner[Metadata], "the wrapped metadata")
	if err != nil {
		return err
	}
	for name, value := range metadata {
		metadata[name] = Quote(textOf(value))
	}
	sides, err := Open(inner[Payload], "the wrapped payload")
	if err == nil {
		err = o.adopt(Path{Key}, inner[Key], true)
	}
	if err != nil {
		return err
	}
	o[Metadata] = metadata.JSON()
	return o.become(inner[Operation], sides, true)
}

// UnwrapConnect makes the record one that creates the payload of a Kafka Connect message.
func (o Object) UnwrapConnect(path Path) *fault.Error {
	payload, err := o.payloadOf(path)
	if err != nil {
		return err
	}
	o.unwrapKey()
	return o.become([]byte(`"create"`), Object{After: payload}, false)
}

// unwrapKey leaves a key alone unless it has Kafka Connect's payload.
func (o Object) unwrapKey() {
	key, _ := Structured(o[Key], Key)
	if payload := key[Payload]; payload != nil && payload[0] == '{' {
		o[Key] = payload
	} else if !IsNull(payload) {
		o[Key] = Raw(textOf(payload))
	}
}

// UnwrapDebezium makes the record the change in a Debezium message, whose other members become metadata.
func (o Object) UnwrapDebezium(path Path) *fault.Error {
	payload, err := o.payloadOf(path)
	if err != nil {
		return err
	}
	change, err := Open(payload, "the wrapped record")
	if err == nil {
		err = change.require(After, "source", "op")
	}
	if err != nil {
		return err
	}
	metadata, err := Open(o[Metadata], Metadata)
	if err != nil {
		return err
	}
	for _, name := range change.Names() {
		if milliseconds, err := strconv.ParseInt(string(change[name]), 10, 64); name == "ts_ms" && err == nil {
			metadata[ReadAt] = Quote(strconv.AppendInt(nil, milliseconds*1e6, 10))
		} else if !slices.Contains([]string{Before, After, "op", "source"}, name) {
			metadata.flatten("debezium."+name, change[name], 0)
		}
	}
	metadata.flatten("", change["source"], 0)
	o.unwrapKey()
	o[Metadata] = metadata.JSON()
	operations := map[string]string{"c": "create", "u": "update", "$unset": "update", "d": "delete", "r": "snapshot"}
	return o.become(Quote([]byte(operations[string(textOf(change["op"]))])), change, false)
}

// flatten adds a value's leaves as text, under their names joined by dots. What is nested very deep stays JSON.
func (o Object) flatten(name string, value []byte, depth int) {
	const deepest = 16
	members, err := Open(value, name)
	if err != nil || depth == deepest {
		o[name] = Quote(textOf(value))
		return
	}
	for _, member := range members.Names() {
		if name == "" {
			o.flatten(member, members[member], depth+1)
		} else {
			o.flatten(name+"."+member, members[member], depth+1)
		}
	}
}
