package s3

import (
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/record"
)

// write rejects all that it ever will, since the rows may be encoded much later.
func (t *target) write(batch *record.Batch, reject connector.Reject) error {
	if t.touched = true; batch.Rows == 0 && len(batch.Columns) == 0 {
		return nil
	}
	if err := t.checkPartitionColumns(batch); err != nil {
		return err
	}
	fitted, refused, err := t.fit(batch, reject)
	if err != nil || len(refused) == batch.Rows {
		return err
	}
	shares, err := t.split(batch, refused, reject)
	if err != nil {
		return err
	}
	for i := range shares {
		if t.drafts[shares[i].partition] == nil {
			t.drafts[shares[i].partition] = &draft{target: t}
		}
		shares[i].batch = fitted
		t.rows += int64(shares[i].count())
	}
	if len(t.drafts) > mostPartitions {
		return fault.New(fault.DataTooLarge, "partition_by gives one commit more than %d partitions", mostPartitions).At("partition_by").
			Suggest("Partition by a column with fewer values, such as a date in place of a timestamp.")
	}
	if t.writer.report != nil {
		return t.encodeToNowhere(shares)
	}
	return t.writer.backlog.take(t, shares)
}

// fit returns the batch in the layout, which it widens as needed, and the rows of it that the format cannot hold.
func (t *target) fit(batch *record.Batch, reject connector.Reject) (fitted *record.Batch, refused []int, err error) {
	as := t.writer.format
	if fitted = batch; as.Layout != nil {
		layout, err := as.Layout(t.layout, batch)
		if err != nil {
			return nil, nil, err
		}
		t.layout = layout
		if fitted, err = batch.Conform(layout); err != nil {
			return nil, nil, err
		}
	}
	if as.Accept != nil {
		_, err = as.Accept(fitted, func(row int, cause *fault.Error) error {
			refused = append(refused, row)
			return reject(row, cause)
		})
	}
	slices.Sort(refused)
	return fitted, refused, err
}
