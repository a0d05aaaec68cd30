// Package engine carries out one run: read, transform, write, commit.
//
// A Graph runs its lanes. A lane's run makes attempts, and an attempt lasts from the opening of the sink
// to the first failure. Rows come from a source through a port, pass the chain of transforms on every core, and reach
// the attempt as events, in order. It writes them, and commits at checkpoints.
//
// Where lanes share a source, a hub stands between that and their ports. Each of its reads is a round.
package engine
