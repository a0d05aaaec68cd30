package connect

import (
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/avro"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/record"
)

// Avro is a schema that reads and writes Avro's binary form. Several goroutines may use it at once.
type Avro struct {
	schema *avro.Schema
	kind   *Type
	// tagged says that some union has several types, so that values must say which is theirs.
	tagged bool
}

// The properties of a schema that have a meaning here.
const (
	nameProperty       = "connect.name"
	parametersProperty = "connect.parameters"
	columnProperty     = "penstock.name"
)

// ParseAvro reads a schema, which comes after those that it refers to.
func ParseAvro(texts ...string) (*Avro, *fault.Error) {
	// The library's own types for these would round or overflow.
	var plain []avro.SchemaOpt
	for name := range strings.FieldsSeq(`decimal big-decimal uuid date duration time-millis time-micros timestamp-millis timestamp-micros
		timestamp-nanos local-timestamp-millis local-timestamp-micros local-timestamp-nanos`) {
		plain = append(plain, avro.CustomType{LogicalType: name})
	}
	var cache avro.SchemaCache
	a := &Avro{}
	for _, text := range texts {
		var err error
		if a.schema, err = cache.Parse(text, plain...); err != nil {
			return nil, fault.New(fault.DataUnsupported, "the Avro schema is not valid: %s", fault.Cut(err.Error(), 300))
		}
	}
	root := a.schema.Root()
	reading := avroTypes{named: map[string]*Type{}}
	if a.kind = reading.typeOf(root, ""); reading.several {
		reading = avroTypes{named: map[string]*Type{}, tagged: true}
		a.kind, a.tagged = reading.typeOf(root, ""), true
	}
	if reading.unknown != "" {
		return nil, fault.New(fault.DataUnsupported, "the Avro schema refers to %s, which it does not define", fault.Quote(reading.unknown))
	}
	return a, nil
}

// avroTypes walks a schema.
type avroTypes struct {
	named           map[string]*Type
	tagged, several bool
	unknown         string
}

func fullName(name, namespace string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return name
	}
	return namespace + "." + name
}

func (r *avroTypes) typeOf(node *avro.SchemaNode, namespace string) *Type {
	t, _ := r.taggedTypeOf(node, namespace)
	return t
}

// taggedTypeOf also returns what a union calls the type.
func (r *avroTypes) taggedTypeOf(node *avro.SchemaNode, namespace string) (t *Type, tag string) {
	t, tag = &Type{Name: node.LogicalType, Precision: node.Precision, Scale: node.Scale}, node.Type
	if !node.OkLogicalType() {
		t.Name, _ = node.Props[nameProperty].(string)
		parameters, _ := node.Props[parametersProperty].(map[string]any)
		scale, _ := parameters["scale"].(string)
		precision, _ := parameters[precisionParameter].(string)
		t.Scale, _ = strconv.Atoi(scale) // 0 if there is none
		t.Precision, _ = strconv.Atoi(precision)
	}
	if slices.Contains([]string{"record", "error", "enum", "fixed"}, node.Type) {
		tag = fullName(node.Name, node.Namespace)
		r.named[tag], namespace = t, tag[:max(strings.LastIndexByte(tag, '.'), 0)]
	}
	switch node.Type {
	case "null", "boolean", "string", "bytes":
		t.Kind = Kind(node.Type)
	case "int":
		t.Kind = Int32
	case "long":
		t.Kind = Int64
	case "float", "double":
		t.Kind = Float64
	case "enum":
		t.Kind = String
	case "fixed":
		t.Kind = Bytes
	case "array":
		t.Kind, t.Items = Array, r.typeOf(node.Items, namespace)
	case "map":
		t.Kind, t.Items = Map, r.typeOf(node.Values, namespace)
	case "record", "error":
		t.Kind = Struct
		for i, field := range node.Fields {
			member := Member{Name: field.Name, spelt: field.Name, Type: r.typeOf(&node.Fields[i].Type, namespace)}
			if name, renamed := field.Props[columnProperty].(string); renamed {
				member.Name = name
			}
			t.Members = append(t.Members, member)
		}
	case "union":
		return r.unionOf(node, namespace), tag
	default:
		for _, name := range []string{fullName(node.Type, namespace), node.Type} {
			if known := r.named[name]; known != nil {
				return known, name
			}
		}
		r.unknown = node.Type
	}
	return t, tag
}

func (r *avroTypes) unionOf(node *avro.SchemaNode, namespace string) *Type {
	t := &Type{Kind: union}
	for i := range node.Branches {
		if branch, tag := r.taggedTypeOf(&node.Branches[i], namespace); branch.Kind != null {
			t.Members = append(t.Members, Member{Name: tag, Type: branch})
		}
	}
	switch r.several = r.several || len(t.Members) > 1; {
	case len(t.Members) == 0:
		return &Type{Kind: null}
	case len(t.Members) == 1 && !r.tagged:
		return t.Members[0].Type
	}
	return t
}

// Decode reads a value from each of the payloads that is not nil.
func (a *Avro) Decode(payloads [][]byte) (Values, *fault.Error) {
	var options []avro.Opt
	if a.tagged {
		options = append(options, avro.TaggedUnions())
	}
	values := avroValues{kind: a.kind, values: make([]any, len(payloads))}
	for row, payload := range payloads {
		if payload == nil {
			values.absent.Set(row)
		} else if rest, err := a.schema.Decode(payload, &values.values[row], options...); err != nil {
			return nil, fault.New(fault.DataMalformed, "it is not Avro of its schema: %s", fault.Cut(err.Error(), 300))
		} else if len(rest) > 0 {
			return nil, fault.New(fault.DataMalformed, "it is not Avro of its schema: %d bytes are left over", len(rest))
		}
	}
	return values, nil
}

// Append appends a value that Value or Row has made.
func (a *Avro) Append(dst []byte, value any) ([]byte, error) {
	return a.schema.AppendEncode(dst, value)
}

type avroValues struct {
	kind   *Type
	values []any
	absent record.Bitmap
}

func (v avroValues) Has(row int) bool { return v.values[row] != nil }

func (avroValues) Typed() bool { return true }

// first returns the type of the first value, or else the one that any would have.
func (v avroValues) first() *Type {
	for _, value := range v.values {
		if value != nil {
			kind, _ := v.kind.branch(value)
			return kind
		}
	}
	if v.kind.Kind == union {
		return v.kind.Members[0].Type
	}
	return v.kind
}

func (v avroValues) Structs() bool { return v.first().Kind == Struct }

func (v avroValues) Open() (members Members, _ *fault.Error) {
	kind := v.first()
	objects := make([]map[string]any, len(v.values))
	var absent record.Bitmap
	for row, value := range v.values {
		if own, inner := v.kind.branch(value); value == nil {
			absent.Set(row)
		} else if own != kind {
			return nil, Unlike()
		} else {
			objects[row], _ = inner.(map[string]any)
		}
	}
	for _, member := range kind.Members {
		values := avroValues{member.Type, make([]any, len(objects)), absent}
		for row, object := range objects {
			values.values[row] = object[member.key()]
		}
		members = append(members, Named{member.Name, values})
	}
	return members, nil
}

func (v avroValues) Column(name string, leftOut *Placeholder) (record.Field, record.Column, *fault.Error) {
	field := v.kind.field(name)
	column := record.NewColumn(field.Type, len(v.values))
	for row, value := range v.values {
		if _, inner := v.kind.branch(value); v.absent.Has(row) || (leftOut != nil && leftOut.Is(inner)) {
			column.AppendAbsent()
		} else if err := v.kind.appendCell(&column, value); err != nil {
			return field, column, format.InColumn(name, err)
		}
	}
	return field, column, nil
}
