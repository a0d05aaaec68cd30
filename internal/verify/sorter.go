package verify

import (
	"bufio"
	"container/heap"
	"context"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/penstock-io/penstock/fault"
)

// sorter sorts any number of entries in bounded memory, by merging sorted runs from a temporary file.
type sorter struct {
	// budget is the bytes of entries that make a run.
	budget int
	// held has each entry after its length, as a run does.
	held  []byte
	index []slot

	file *os.File
	// ends holds where each run ends in the file.
	ends []int64
}

type slot struct {
	rank
	at int
}

const lengthBytes = 4

func (s *sorter) add(e entry) error {
	if len(s.held)+lengthBytes+len(e) > s.budget && len(s.index) > 0 {
		if err := s.spill(); err != nil {
			return spillFailure(err)
		}
	}
	s.index = append(s.index, slot{e.rank(), len(s.held)})
	s.held = append(order.AppendUint32(s.held, uint32(len(e))), e...)
	return nil
}

func spillFailure(err error) error {
	return fault.New(fault.VerifyIncomplete, "the rows that may differ cannot be kept in a temporary file: %w", err).Suggest("Point TMPDIR at a folder with room.")
}

// eachHeld sorts the entries in memory, and gives each with its length.
func (s *sorter) eachHeld(visit func([]byte) error) error {
	slices.SortFunc(s.index, func(a, b slot) int {
		switch {
		case a.rank == b.rank:
			return a.at - b.at
		case a.before(&b.rank):
			return -1
		}
		return 1
	})
	for _, slot := range s.index {
		if err := visit(s.held[slot.at:][:lengthBytes+order.Uint32(s.held[slot.at:])]); err != nil {
			return err
		}
	}
	return nil
}

func (s *sorter) spill() (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "penstock-verify-*"); err != nil {
			return err
		}
		_ = os.Remove(s.file.Name()) // where an open file can be removed, not even a kill leaves it behind
	}
	out := bufio.NewWriterSize(s.file, 256<<10)
	err = s.eachHeld(func(framed []byte) error {
		_, err := out.Write(framed)
		return err
	})
	err = errors.Join(err, out.Flush())
	end, unplaced := s.file.Seek(0, io.SeekCurrent)
	s.ends, s.held, s.index = append(s.ends, end), s.held[:0], s.index[:0]
	return errors.Join(err, unplaced)
}

// each gives all the entries so far, in order. One is valid only during its visit. More may be added afterwards.
func (s *sorter) each(ctx context.Context, visit func(entry)) error {
	if s.file == nil {
		return s.eachHeld(func(framed []byte) error {
			visit(framed[lengthBytes:])
			return nil
		})
	}
	if err := s.spill(); err != nil {
		return spillFailure(err)
	}
	s.held, s.index = nil, nil // the runs' buffers take their place
	var open runs
	var start int64
	for i, end := range s.ends {
		r := &run{number: i, from: bufio.NewReaderSize(io.NewSectionReader(s.file, start, end-start), min(s.budget/len(s.ends), 64<<10))}
		if err := r.next(); err == nil {
			open = append(open, r)
		} else if !errors.Is(err, io.EOF) {
			return spillFailure(err)
		}
		start = end
	}
	heap.Init(&open)
	for n := 0; len(open) > 0; n++ {
		if n%4096 == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		visit(open[0].entry)
		switch err := open[0].next(); {
		case err == nil:
			heap.Fix(&open, 0)
		case errors.Is(err, io.EOF):
			heap.Pop(&open)
		default:
			return spillFailure(err)
		}
	}
	return nil
}

func (s *sorter) close() {
	if s.file != nil {
		_ = s.file.Close() // it is being discarded
		_ = os.Remove(s.file.Name())
	}
}

// run is a sorted part of the file, at one of its entries.
type run struct {
	rank
	number int
	entry  entry
	from   *bufio.Reader
	length [lengthBytes]byte
}

func (r *run) next() error {
	if _, err := io.ReadFull(r.from, r.length[:]); err != nil {
		return err
	}
	size := int(order.Uint32(r.length[:]))
	r.entry = slices.Grow(r.entry[:0], size)[:size]
	if _, err := io.ReadFull(r.from, r.entry); err != nil {
		return err
	}
	r.rank = r.entry.rank()
	return nil
}

// runs is a heap.
type runs []*run

func (h runs) Len() int      { return len(h) }
func (h runs) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *runs) Push(r any)   { *h = append(*h, r.(*run)) }

func (h runs) Less(i, j int) bool {
	if h[i].rank == h[j].rank {
		return h[i].number < h[j].number
	}
	return h[i].before(&h[j].rank)
}

func (h *runs) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
