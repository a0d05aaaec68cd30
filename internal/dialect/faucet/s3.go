package faucet

import (
	"cmp"
	"strings"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/dialect"
)

// bucket starts a native block with the address and the login.
func (k *keys) bucket(entry *setting.Value) dialect.Block {
	k.need("bucket")
	native := typed(entry, "s3").Set("bucket", k.text("bucket")).Set("region", k.text("region")).Set("endpoint", k.text("endpoint_url"))
	if k.value("credentials") == nil {
		return native.SetText("login", "environment")
	}
	credentials := k.block("credentials")
	switch credentials.variant([]string{"default", "anonymous", "access_key"}, "profile", "assume_role", "web_identity") {
	case "default":
		native.SetText("login", "environment")
	case "access_key":
		key := credentials.block("config")
		key.need("access_key_id", "secret_access_key")
		for _, name := range []string{"access_key_id", "secret_access_key", "session_token"} {
			native.Set(name, key.text(name))
		}
	}
	return native
}

// objectsUnder gives the glob for a source's prefix, which need not end with a folder. It leaves out markers such as _SUCCESS.
func (k *keys) objectsUnder() *setting.Value {
	const below = "**/[!_]*"
	prefix := cmp.Or(k.text("prefix"), dialect.Text(k.at, ""))
	if strings.ContainsAny(tokens().ReplaceAllString(prefix.Text, ""), `*?[{\`) {
		k.unsupported(prefix, "the prefix has a character that would be read as a glob's").Suggest("Shorten it, and pick the objects with include.")
	}
	if prefix.Text == "" || strings.HasSuffix(prefix.Text, "/") {
		return around("", prefix, below)
	}
	return around("", prefix, "{*,*/"+below+"}")
}

// newObjects gives the native path for a sink's prefix.
func (k *keys) newObjects(extension string) *setting.Value {
	prefix := cmp.Or(k.text("prefix"), dialect.Text(k.at, ""))
	if prefix.Text != "" && !strings.HasSuffix(prefix.Text, "/") {
		prefix = around("", prefix, "/")
	}
	return around("", prefix, "*"+extension)
}

func (c sourceConfig) s3() source {
	c.refuse(removeIt, "max_objects", "verify_checksum=false")
	c.tuning("verify_length=true")
	native, include := c.bucket(c.entry), c.text("include")
	if include == nil {
		include = c.objectsUnder()
	} else if !strings.HasPrefix(include.Text, textOf(c.text("prefix"))) {
		c.unsupported(include, "include must start with the prefix").Suggest("Write the glob for the whole key.")
	}
	return c.readFiles(native.Set("path", include), c.format("file_format", "json_lines"))
}

func (c sinkConfig) s3() dialect.Block {
	c.tuning("concurrency")
	native, name, appends := c.bucket(c.entry), c.text("path"), c.appends()
	extension := cmp.Or(textOf(c.text("file_extension")), ".jsonl")
	switch {
	case name == nil:
		native.Set("path", c.newObjects(extension))
		if c.choice("write_mode", "append", "overwrite") == "append" {
			native.SetText("write", "append")
		}
	case appends || c.template || strings.HasSuffix(name.Text, "/") || strings.Contains(name.Text, "{part}"):
		c.unsupported(name, "path can only name one object that each run replaces").Suggest("Use prefix alone, for a folder that runs add objects to.")
	default:
		native.Set("path", around(textOf(c.text("prefix")), name, ""))
	}
	c.text("prefix")
	if native.Get("write") == nil {
		native.SetText("write", "overwrite").Set("allow_empty", dialect.Bool(c.at, true))
	}
	c.writeFiles(native, c.format("format", "json_lines"))
	return native
}
