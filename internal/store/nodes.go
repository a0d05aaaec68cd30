package store

import (
	"time"

	"github.com/penstock-io/penstock/fault"
)

// Node is a serve process.
type Node struct {
	ID, Host string
	PID      int

	proof []byte
}

// NodeID names this process, should it serve.
func (s *Store) NodeID() string { return s.id }

// Nodes lists those whose leases hold.
func (t *Tx) Nodes() ([]*Node, error) {
	return all(t, func(row scanner) (*Node, error) {
		var n Node
		return &n, row.Scan(&n.ID, &n.Host, &n.PID, &n.proof)
	}, `SELECT id, host, pid, proof FROM nodes WHERE lease_until >= $1`, t.Now.UnixMicro())
}

// RenewNode adds this process to them, or extends its lease.
func (t *Tx) RenewNode(host string, pid int, until time.Time) error {
	proof, err := t.store.seal(t.store.id, nil)
	if err != nil {
		return err
	}
	return t.exec(`INSERT INTO nodes (id, host, pid, lease_until, proof) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (id) DO UPDATE SET lease_until = excluded.lease_until`, t.store.id, host, pid, until.UnixMicro(), proof)
}

// DropNode removes a process that has ended, and lets its tasks' leases lapse now.
func (t *Tx) DropNode(id string) error {
	if err := t.exec(`UPDATE tasks SET lease_until = 0 WHERE node = $1`, id); err != nil {
		return err
	}
	const remembered = 30 * 24 * time.Hour // a frozen one is known by its row
	return t.exec(`DELETE FROM nodes WHERE id = $1 OR lease_until < $2`, id, t.Now.Add(-remembered).UnixMicro())
}

// CheckKey refuses a store key with which the servers could not open this process's revisions, or it theirs.
func (t *Tx) CheckKey() error {
	nodes, err := t.Nodes()
	if err != nil || len(nodes) == 0 {
		return err
	}
	if _, err = t.store.unseal(nodes[0].ID, nodes[0].proof); fault.From(err, fault.StoreFailed).Code == fault.StoreKey {
		return fault.New(fault.StoreKey, "a server on this store has another store key").Suggest("Give every process the same %s.", KeyVariable)
	}
	return err
}
