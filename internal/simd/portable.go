//go:build !amd64 || purego

package simd

import "unicode/utf8"

func mark(marks []Marks, data []byte, delimiter byte) { markWords(marks, data, delimiter) }

func undoubleStart([]byte) (read, write, second int) { return 0, 0, 0 }

func appendEscaped(dst, _ []byte) ([]byte, bool) { return dst, false }

func appendUnescaped(dst, _ []byte) ([]byte, bool) { return dst, false }

func appendDoubled(dst, _ []byte, _ byte) (_ []byte, special, ok bool) { return dst, false, false }

func skipString(text []byte) int { return skipStringWords(text) }

func validUTF8(text []byte) bool { return utf8.Valid(text) }
