package edit

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
)

// Save replaces a file's text, if it is still the text that was read. A file that is missing has no text, and is made private.
// The file keeps its mode, owner, links and byte order mark, and changes at once unless it has hard links.
func Save(name, read, edited string) error {
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
		return fault.New(fault.InvalidArgument, "%s is not a regular file, so it cannot be rewritten", name).Suggest("Give - to read stdin and print the result.")
	}
	name, err := filepath.Abs(name)
	if err == nil {
		err = save(connector.OwnPath(name).Target(), read, edited)
	}
	if _, coded := errors.AsType[*fault.Error](err); err == nil || coded {
		return err
	}
	return fault.New(fault.Unavailable, "cannot write %s: %w", name, err).Suggest("Check that the file and its folder can be written to.")
}

func save(path connector.Path, read, edited string) (err error) {
	// Only one process can create this name, so it is also the lock that keeps two edits from losing one.
	staging := connector.OwnPath(path.Real() + ".new~")
	staged, err := staging.OpenFile(os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fault.New(fault.Unavailable, "%s exists, so another edit is under way or was interrupted", staging.Real()).Suggest("Try again. If it stays, look at it and delete it.")
	} else if err != nil {
		return err
	}
	discard := true
	defer func() {
		if _ = staged.Close(); discard {
			err = errors.Join(err, staging.Remove())
		}
	}()

	old, info, err := current(path)
	if err != nil {
		return err
	}
	encode := encoderOf(old)
	if !bytes.Equal(encode(read), old) {
		return fault.New(fault.RepairStale, "%s has changed since it was read", path.Real()).Suggest("Run the command again.")
	}
	text, inPlace := encode(edited), false
	if info != nil {
		inPlace = !canStandFor(staged, info)
		if err := staged.Chmod(info.Mode()); err != nil {
			return err
		}
	}
	if err := fill(staged, text); err != nil {
		return err
	}
	if !inPlace {
		err = staging.Rename(path)
		discard = err != nil
		return err
	}
	file, err := path.OpenFile(os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	// The staged copy outlasts a write that fails part way.
	err = fill(file, text)
	discard = err == nil
	return err
}

// current opens the file for writing too, since a rename would replace even one that is read-only.
func current(path connector.Path) ([]byte, fs.FileInfo, error) {
	file, err := path.OpenFile(os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	defer func() { _ = file.Close() }() // nothing is written through it
	text, err := io.ReadAll(file)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	return text, info, err
}

// fill makes text the file's whole content, durably, and closes it.
func fill(file *os.File, text []byte) error {
	_, err := file.Write(text)
	return errors.Join(err, file.Truncate(int64(len(text))), file.Sync(), file.Close())
}

// encoderOf undoes the decoding that a file's byte order mark asked for.
func encoderOf(file []byte) func(text string) []byte {
	chosen := encoding.Nop
	for mark, marked := range map[string]encoding.Encoding{
		"\xEF\xBB\xBF": unicode.UTF8BOM, "\xFF\xFE": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), "\xFE\xFF": unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		if bytes.HasPrefix(file, []byte(mark)) {
			chosen = marked
		}
	}
	return func(text string) []byte {
		encoded, _ := chosen.NewEncoder().Bytes([]byte(text)) // these encode any text
		return encoded
	}
}
