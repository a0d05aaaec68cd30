package op

import (
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ReadConfig reads a config file as text. Of one that is far too long it reads only enough for that to be reported.
func ReadConfig(file io.Reader) (string, error) {
	const enough = 8 << 20
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), enough))
	return string(text), err
}

// ReadConfigFile is ReadConfig for the file at a path.
func ReadConfigFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	return ReadConfig(file)
}
