//go:build !amd64 || purego

package simd

func mark(marks []Marks, data []byte, delimiter byte) { markWords(marks, data, delimiter) }

func undoubleStart([]byte) (read, write, second int) { return 0, 0, 0 }

func appendEscaped(dst, _ []byte) ([]byte, bool) { return dst, false }
