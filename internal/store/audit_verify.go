package store

import "context"

// AuditVerdict is what a look at the whole trail has found.
type AuditVerdict struct {
	Entries int64
	Head    AuditHead
	// Breaks holds the latest few, newest first.
	Breaks []AuditBreak
}

// AuditBreak is a run of entries that are not as they were written.
type AuditBreak struct {
	From    int64  `json:"from"`
	To      int64  `json:"to"`
	Problem string `json:"problem"`
}

func (v *AuditVerdict) note(from, to int64, problem string) {
	const most = 100
	if last := len(v.Breaks) - 1; last >= 0 && v.Breaks[last].Problem == problem && v.Breaks[last].From == to+1 {
		v.Breaks[last].From = from
	} else if len(v.Breaks) < most {
		v.Breaks = append(v.Breaks, AuditBreak{from, to, problem})
	}
}

// VerifyAudit follows the chain back from its head. It shows see each hash that it finds on an intact entry.
func (s *Store) VerifyAudit(ctx context.Context, see func(hash string)) (*AuditVerdict, error) {
	head, last, err := s.auditEnd(ctx)
	if err != nil {
		return nil, err
	}
	v := &AuditVerdict{}
	if head == nil {
		head = &AuditHead{Seq: last + 1} // nothing says where it ended
	} else if last > head.Seq {
		v.note(head.Seq+1, last, "added")
	}
	v.Head = *head
	// wanted is what the entry after says of the next one. Its Hash is "" if that cannot be believed.
	wanted, pruned := *head, int64(0)
	err = s.EachEntry(ctx, head.Seq+1, func(e *StoredEntry) bool {
		if v.Entries++; e.Seq < wanted.Seq {
			v.note(e.Seq+1, wanted.Seq, "removed")
			wanted.Hash = e.Hash
		}
		if !e.Intact || (wanted.Hash != e.Hash && (wanted.Hash != "" || len(v.Breaks) == 0)) {
			v.note(e.Seq, e.Seq, "edited")
			wanted = AuditHead{Seq: e.Seq - 1}
			return true
		}
		see(e.Hash)
		wanted, pruned = AuditHead{e.Seq - 1, e.Previous}, max(pruned, e.Pruned)
		return true
	})
	if wanted.Seq > pruned {
		v.note(pruned+1, wanted.Seq, "removed")
	}
	return v, err
}
