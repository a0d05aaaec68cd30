package record

// Object is a table, view or file, by every name that an operator's rule might use for it.
type Object struct {
	// Name is the one that users are shown, and Aliases are others that mean the same object.
	Name    string
	Aliases []string
	// Qualified says that Name is spelt as in SQL, where a dot parts a schema from its table. In any other name a dot is only text.
	Qualified bool
	// Kin names other objects that hold some of the same rows, such as a partition's table. Their masks apply too.
	Kin []string
	// Derived marks an object that may show another's values under other names: a view, or the database's own statistics.
	Derived bool
	// Sparse marks an object whose rows need not have all its columns, as in JSON.
	Sparse bool
	// Versioned marks an object whose rows of one key are versions of each other, as in a topic.
	Versioned bool
}

// Names returns the name and the aliases.
func (o *Object) Names() []string { return append([]string{o.Name}, o.Aliases...) }
