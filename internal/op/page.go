package op

// ResultBytes is what a result may take, leaving room in a 24 KB envelope for its summary and error.
const ResultBytes = 18_000

// Fit returns the first items that fit into so many bytes of JSON, and whether that left any out. It never returns nil.
func Fit[T any](items []T, budget int) (kept []T, truncated bool) {
	for i, item := range items {
		if budget -= len(Marshal(item)) + 1; budget < 0 {
			return items[:i:i], true
		}
	}
	return append([]T{}, items...), false
}
