//go:build linux

package chaos

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/minio/minio-go/v7"

	"github.com/penstock-io/penstock/internal/s3test"
)

func encode(extension string, rows []row, header bool) []byte {
	var out bytes.Buffer
	lines := csv.NewWriter(&out)
	if extension == "csv" && header {
		_ = lines.Write([]string{"id", "version", "amount", "note"}) // a buffer takes anything
	}
	for _, r := range rows {
		if c := r.cells(); extension == "csv" {
			_ = lines.Write([]string{c.id, c.version, c.amount, c.note})
		} else {
			note, _ := json.Marshal(c.note) // it is a string
			fmt.Fprintf(&out, `{"id":%s,"version":%s,"amount":%s,"note":%s}`+"\n", c.id, c.version, c.amount, note)
		}
	}
	lines.Flush()
	return out.Bytes()
}

// decode returns the rows before any damage, and the damage.
func decode(extension string, data []byte) (seen []cells, err error) {
	if strings.HasSuffix(extension, ".gz") && len(data) > 0 {
		var plain *gzip.Reader
		if plain, err = gzip.NewReader(bytes.NewReader(data)); err != nil {
			return nil, errors.Join(errTorn, err)
		}
		data, err = io.ReadAll(plain)
	}
	whole := data[:bytes.LastIndexByte(data, '\n')+1]
	if err != nil || len(whole) < len(data) {
		err = errors.Join(errTorn, err)
	}
	if strings.HasPrefix(extension, "csv") {
		lines := csv.NewReader(bytes.NewReader(whole))
		for names, failure := lines.Read(); !errors.Is(failure, io.EOF); {
			var values []string
			if values, failure = lines.Read(); failure == nil {
				seen = append(seen, cellsBy(func(name string) string { return append([]string{""}, values...)[1+slices.Index(names, name)] }))
			} else if !errors.Is(failure, io.EOF) {
				return seen, errors.Join(errTorn, failure)
			}
		}
		return seen, err
	}
	for line := range bytes.Lines(whole) {
		var r struct {
			Op                  string `json:"_op"`
			ID, Version, Amount json.Number
			Note                string
		}
		if err := json.Unmarshal(line, &r); err != nil {
			return seen, err
		}
		values := map[string]string{"_op": r.Op, "id": string(r.ID), "version": string(r.Version), "amount": string(r.Amount), "note": r.Note}
		seen = append(seen, cellsBy(func(name string) string { return values[name] }))
	}
	return seen, err
}

// errTorn says that a file ends inside a row, which it may between a crash and the next run.
var errTorn = errors.New("the file ends inside a row")

// readFolder reads the visible files, Parquet with DuckDB and the others with Go's own packages.
func readFolder(dir, extension string) (seen []cells, err error) {
	paths, _ := filepath.Glob(filepath.Join(dir, "[^.]*")) // the pattern is sound
	if extension == "parquet" && len(paths) > 0 {
		query := fmt.Sprintf("copy (select columns(*)::varchar from read_parquet(['%s'], union_by_name = true)) to '/dev/stdout' (format csv)", strings.Join(paths, "', '"))
		text, err := exec.Command("duckdb", "-c", query).CombinedOutput()
		if err != nil {
			return nil, fmt.Errorf("%w: %s", err, text)
		}
		return decode("csv", text)
	}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		more, err := decode(extension, data)
		if seen = append(seen, more...); err != nil {
			return seen, err
		}
	}
	return seen, nil
}

func (tr *trial) extension(role string) string {
	if role == sourceRole {
		return pick(tr.dice, "csv", "jsonl")
	}
	return pick(tr.dice, "csv", "jsonl", "jsonl.gz", "parquet")
}

// folder is a source's files, of which the last one grows, or a sink's one file.
type folder struct{ dir, extension string }

func (tr *trial) newFolder(role string) end {
	f := &folder{filepath.Join(tr.dir, role), tr.extension(role)}
	must(tr.T, os.Mkdir(f.dir, 0o777))
	if role == sourceRole {
		return end{place: f, settings: "type: file, path: " + role}
	}
	return end{place: f, settings: fmt.Sprintf("type: file, path: %s/t.%s", role, f.extension)}
}

func (f *folder) apply(tx transaction) error {
	const perFile = 25
	out, err := os.OpenFile(filepath.Join(f.dir, fmt.Sprintf("%05d.%s", (tx.version-1)/perFile, f.extension)), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	_, err = out.Write(encode(f.extension, tx.inserted, tx.version%perFile == 1))
	return errors.Join(err, out.Close())
}

func (f *folder) read() ([]cells, error) { return readFolder(f.dir, f.extension) }

// bucket has an object for each transaction of a source, or for each commit of a sink.
type bucket struct {
	*s3test.Server
	name, extension string
}

var buckets atomic.Int64

func (tr *trial) newBucket(role string) end {
	server, err := tr.lab.minio()
	must(tr.T, err)
	b := &bucket{server, fmt.Sprint("bucket-", buckets.Add(1)), tr.extension(role)}
	must(tr.T, b.Client.MakeBucket(tr.Context(), b.name, minio.MakeBucketOptions{}))
	e, path := end{place: b}, "t/*."+b.extension
	if role == sinkRole && tr.mode == overwrite {
		path = "t/all." + b.extension
	} else if role == sinkRole {
		path += ", roll_time: 1s"
	}
	e.settings = fmt.Sprintf("type: s3, endpoint: '%s', bucket: %s, access_key_id: %s, secret_access_key: %s, path: %s",
		tr.relayed(&e, server.URL()), b.name, s3test.AccessKey, s3test.SecretKey, path)
	return e
}

func (b *bucket) apply(tx transaction) error {
	data := encode(b.extension, tx.inserted, true)
	_, err := b.Client.PutObject(context.Background(), b.name, fmt.Sprintf("t/%05d.%s", tx.version, b.extension), bytes.NewReader(data), int64(len(data)), "", "", minio.PutObjectOptions{})
	return err
}

func (b *bucket) read() ([]cells, error) {
	dir, err := os.MkdirTemp("", "penstock-objects-*")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }() // it is only a copy
	for object := range b.Client.ListObjectsIter(context.Background(), b.name, minio.ListObjectsOptions{Prefix: "t/"}) {
		if err = object.Err; err == nil && !strings.HasSuffix(object.Key, "/") {
			err = b.Client.FGetObject(context.Background(), b.name, object.Key, filepath.Join(dir, filepath.Base(object.Key)), minio.GetObjectOptions{})
		}
		if err != nil {
			return nil, err
		}
	}
	return readFolder(dir, b.extension)
}
