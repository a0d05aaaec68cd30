package record

// Outline says which columns consecutive rows of a Sparse object have, without their values.
type Outline struct {
	Stream string
	Origin Origin
	// Rows holds, by column, the rows that have it, in rising order. No list is empty.
	Rows map[string][]int32
}
