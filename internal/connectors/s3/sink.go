package s3

import (
	"cmp"
	"math"
	"path"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format"
	"github.com/penstock-io/penstock/internal/format/formats"
	"github.com/penstock-io/penstock/record"
)

type sinkSettings struct {
	address
	Path              setting.Template    `json:"path" required:"true" plain:"true" example:"lake/${stream}/*.parquet" doc:"One object, or a folder of them: folder/*.parquet. With ${stream} in it, or ending in /, each stream gets its own."`
	Format            formats.Writable    `json:"format" doc:"By default, what the extension says; jsonl for a path that ends in /."`
	Compression       formats.Compression `json:"compression" doc:"By default, what the extension says: .gz or .zst."`
	Write             connector.WriteMode `json:"write" plain:"true" enum:"overwrite,append" doc:"By default overwrite for a full read and append for any other, but only where this pipeline wrote the objects. An append needs a folder."`
	AllowEmpty        bool                `json:"allow_empty" plain:"true" default:"false" doc:"Lets an overwrite replace rows with none."`
	AllowDrained      bool                `json:"allow_drained" plain:"true" default:"false" doc:"Lets a read that keeps a position go on although all its objects have gone, as when a loader removes what it has taken."`
	PartitionBy       []string            `json:"partition_by" plain:"true" example:"[region]" doc:"Columns whose values make subfolders, such as region=north/. The objects keep these columns too."`
	RollSize          string              `json:"roll_size" plain:"true" example:"128MiB" doc:"The size at which an object in a folder ends and the next begins. By default 128MiB."`
	RollTime          string              `json:"roll_time" plain:"true" example:"5m" doc:"How long a read that keeps a position gathers rows before they become objects. By default 1m."`
	ConditionalWrites bool                `json:"conditional_writes" address:"true" default:"true" doc:"Set to false for a server that has no If-Match on PUT. Positions are then kept in the store, and a crash can repeat rows."`
	format.WriteSettings
}

// Sink writes objects.
func Sink() connector.Definition[connector.Sink] {
	info := connector.Info{Name: "s3", Tier: connector.Certified,
		Description: "Writes CSV, TSV, JSON Lines, JSON or Parquet to S3, as one object or a folder of them, rolled and partitioned. An object appears whole or not at all."}
	return connector.Define(info, func(settings sinkSettings, env *connector.Env) (connector.Sink, error) {
		findings := slices.Concat(settings.check(env), settings.Check())
		s := &sink{sinkSettings: settings, env: env}
		if refusal := s.parsePath(); refusal != nil {
			findings = append(findings, refusal.At("path"))
		} else if !s.inFolder {
			findings = append(findings, s.checkSingle()...)
		}
		s.rollTime = setting.Duration("roll_time", cmp.Or(s.RollTime, "1m"), time.Second, &findings)
		size, err := humanize.ParseBytes(cmp.Or(s.RollSize, "128MiB"))
		if s.rollSize = int64(size); err != nil || size < 1e6 || size > 1<<40 {
			findings = append(findings, fault.New(fault.FieldInvalid, "roll_size cannot be %s", fault.Quote(s.RollSize)).At("roll_size").Suggest("Give a size from 1MB to 1TiB, such as 256MiB."))
		} else if !s.inFolder {
			s.rollSize = math.MaxInt64
		}
		if columns := slices.Sorted(slices.Values(s.PartitionBy)); slices.Contains(columns, "") || len(slices.Compact(columns)) < len(s.PartitionBy) {
			findings = append(findings, fault.New(fault.FieldInvalid, "partition_by has an empty name, or one twice").At("partition_by").Suggest("Name each column once."))
		}
		return s, findings.Err()
	})
}

type sink struct {
	sinkSettings
	env    *connector.Env
	format format.Format
	// inFolder says that a target is a folder of objects, whose names end with extension.
	inFolder  bool
	extension string
	rollSize  int64
	rollTime  time.Duration
}

func (s *sink) checkSingle() (findings fault.List) {
	refuseIf := func(set bool, key, what string) {
		if set {
			findings = append(findings, s.needsFolder(what).At(key))
		}
	}
	refuseIf(s.Write == connector.Append, "write", "an append")
	refuseIf(len(s.PartitionBy) > 0, "partition_by", "partitioning")
	refuseIf(s.RollSize != "", "roll_size", "rolling")
	refuseIf(s.RollTime != "", "roll_time", "rolling")
	return findings
}

func (s *sink) needsFolder(what string) *fault.Error {
	return fault.New(fault.FieldInvalid, "%s needs a folder, and the path is of one object, which cannot grow", what).
		Suggest("Give a path such as %s/*%s.", formats.Stem(path.Base(s.Path.For("${stream}"))), s.format.Extension())
}

// checkRead refuses a run that would have to add to one object.
func (s *sink) checkRead(request *connector.OpenRequest) error {
	switch {
	case s.inFolder:
	case request.Read.Resumes():
		return s.needsFolder("a read that keeps a position").At("path")
	case request.Adding:
		return s.needsFolder("adding rows to those of an earlier run").At("path")
	}
	return nil
}

func (s *sink) Mode(read connector.ReadMode) connector.WriteMode {
	if read.Resumes() {
		return cmp.Or(s.Write, connector.Append)
	}
	return cmp.Or(s.Write, connector.Overwrite)
}

func (s *sink) Resumes() bool { return s.ConditionalWrites }

func (s *sink) Target(stream record.Object) string { return s.placeFor(stream.Name).id }

func (*sink) Key() []string { return nil }

func (s *sink) Place() string { return s.root() + s.Prefix }

func (*sink) Contended() bool { return false }

// Addresses has one for an object of each of these streams.
func (s *sink) Addresses(streams []string) (addresses []string) {
	for _, stream := range streams {
		addresses = append(addresses, s.Place()+s.placeFor(stream).sample)
	}
	return addresses
}
