package verify

import "context"

// Judge says what differs, by all that has been read. It leaves only the damaged keys' parts to be looked at again.
func (c *Comparison) Judge(ctx context.Context) (*Outcome, error) {
	j := judge{Comparison: c, Outcome: c.Summed(), sums: make([]uint64, 2*c.looks)}
	clear(c.suspect)
	if err := c.sorter.each(ctx, j.take); err != nil {
		return nil, err
	}
	j.endKey()
	for _, found := range []*Found{&j.Missing, &j.Extra, &j.Different, &j.Doubled, &j.Lagging} {
		for i := range found.Examples {
			var err error
			if found.Examples[i].Row, err = found.Examples[i].entry.shown(c.list); err != nil {
				return nil, err
			}
		}
	}
	return j.Outcome, nil
}

// judge takes entries in order, and holds no more than a few of them, however many a key has.
type judge struct {
	*Comparison
	*Outcome
	at rank
	tally
	// sums holds, by origin, the sum of the key's digests.
	sums []uint64
	// latest holds the last entry of each end, and odd the last that the other end has no equal of.
	latest, odd [2]entry
	spare       entry
}

// tally counts a key's rows.
type tally struct {
	// alike counts those of the version at hand at each end, and alikePending those that are on their way.
	alike        [2]int64
	alikePending int64
	// all and unpaired count those of every version.
	all, unpaired     [2]int64
	doubled, onTheWay int64
}

func (j *judge) take(e entry) {
	if next := e.rank(); next.key != j.at.key {
		j.endKey()
	} else if next.version != j.at.version {
		j.endVersion()
	}
	j.at = e.rank()
	from := e.origin()
	if from == pending {
		j.alikePending++
		j.onTheWay++
		return
	}
	if j.sums[from] += e.digest(); from > inSink {
		return
	} else if j.Rule == Last && e.deletes() {
		j.all[from] = 0
		return
	}
	succeeds := j.Rule == Last && j.all[from] > 0 && (from == inSource || j.Target.Versioned)
	// A row that agrees stays the latest, so that a wrong one beside it is only doubled.
	if j.Rule == Last && !succeeds && from == inSink && j.all[inSink] > 0 && j.all[inSource] > 0 && !j.differ(j.latest) {
		j.all[inSink]++
		return
	}
	j.spare, j.latest[from] = j.latest[from], append(j.spare[:0], e...)
	if succeeds {
		j.latest[from].inherit(j.spare)
	}
	if j.alike[from]++; !succeeds || from == inSource {
		j.all[from]++
	}
}

// endVersion pairs the equal rows of both ends off.
func (j *judge) endVersion() {
	source, sink, onTheWay := j.alike[inSource], j.alike[inSink], j.alikePending
	j.alike, j.alikePending = [2]int64{}, 0
	switch {
	case j.Rule == Last || source == sink:
	case source > sink:
		j.unpair(inSource, source-sink)
	case source > 0:
		// An equal row may have reached the source, and then the sink, since the source was read.
		j.doubled += max(sink-source-onTheWay, 0)
	case j.Rule == Versions && len(j.key) > 0:
		j.doubled += sink - 1
		j.unpair(inSink, 1)
	default:
		j.unpair(inSink, sink)
	}
}

func (j *judge) unpair(side origin, rows int64) {
	if j.unpaired[side] == 0 || j.latest[side].number() > j.odd[side].number() {
		j.odd[side] = append(j.odd[side][:0], j.latest[side]...)
	}
	j.unpaired[side] += rows
}

func (j *judge) endKey() {
	if j.endVersion(); j.Rule == Last {
		// Only the source's last row counts, and the sink may have only one.
		j.doubled = max(j.all[inSink]-1, 0)
		for side := range j.all {
			if j.all[side] > 0 {
				j.unpair(origin(side), 1)
			}
		}
		// Keys that the sink takes for one have cost it a row.
		if j.distinct {
			j.unpaired[inSource] = j.all[inSource]
		}
	}
	before := j.Damage()
	switch {
	case j.Rule == None:
		j.judgeDeleted()
	case len(j.key) == 0:
		j.judgeRow()
	default:
		j.judgeKey()
	}
	if j.Damage() > before {
		j.suspect[j.at.key[0]%parts] = true
	}
	j.tally = tally{}
	clear(j.sums)
}

// behind reports whether a run has yet to send the key, or has had to since the first look.
func (j *judge) behind() bool {
	for from, sum := range j.sums {
		if sum != j.sums[from%2] {
			return true
		}
	}
	return j.onTheWay > 0 || j.emptied
}

func (j *judge) note(found *Found, e entry, columns func() []string) {
	if j.behind() {
		found, columns = &j.Lagging, nil
	}
	found.add(1, e, columns)
}

func (j *judge) judgeDeleted() {
	if j.all[inSource] > 0 && j.all[inSink] > 0 {
		j.note(&j.Extra, j.latest[inSink], nil)
	}
}

// judgeRow counts rows, since nothing pairs those that differ.
func (j *judge) judgeRow() {
	for side, found := range []*Found{&j.Missing, &j.Extra} {
		lagging := min(j.unpaired[side], j.onTheWay)
		j.Lagging.add(lagging, j.odd[side], nil)
		found.add(j.unpaired[side]-lagging, j.odd[side], nil)
	}
	j.Extra.add(j.doubled, j.latest[inSink], nil)
	j.Doubled.add(j.doubled, j.latest[inSink], nil)
}

func (j *judge) judgeKey() {
	source, sink := j.unpaired[inSource], j.unpaired[inSink]
	switch {
	case source > 0 && sink > 0 && j.differ(j.odd):
		j.note(&j.Different, j.odd[inSource], j.differingColumns)
	case source > sink:
		j.note(&j.Missing, j.odd[inSource], nil)
	case sink > source && j.doubled == 0 && (j.Rule != Versions || j.all[inSource] == 0):
		j.note(&j.Extra, j.odd[inSink], nil)
	}
	if j.Rule == Versions && j.all[inSource] > 0 {
		j.OldVersions += max(sink-source, 0)
	}
	if j.doubled > 0 {
		j.Extra.add(1, j.latest[inSink], nil)
		j.Doubled.add(1, j.latest[inSink], nil)
	}
}

// differsIn takes absent for NULL, unless the sink would have filled the cell.
func differsIn(known *column, pair [2]entry) bool {
	source, sink := pair[inSource].cell(known.place), pair[inSink].cell(known.place)
	return max(source, absent) != max(sink, absent) && (source != absent || !known.defaulted)
}

func (j *judge) differ(pair [2]entry) bool {
	for _, known := range j.list {
		if differsIn(known, pair) {
			return true
		}
	}
	return false
}

func (j *judge) differingColumns() (names []string) {
	for _, known := range j.list {
		if differsIn(known, j.odd) {
			names = append(names, known.name)
		}
	}
	return names
}
