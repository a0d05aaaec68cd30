package demo

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"time"
)

const customers = 500

var countries = []string{"BR", "DE", "FR", "GB", "JP", "PT"}

func customerList() []byte {
	text := []byte("id,email,country,plan\n")
	for id := 1; id <= customers; id++ {
		text = fmt.Appendf(text, "%d,customer%[1]d@example.org,%s,%s\n", id, countries[id%len(countries)], []string{"free", "team", "business"}[rand.IntN(3)])
	}
	return text
}

// shop makes up orders, and adds them to a file.
type shop struct {
	path string
	last int
}

func (s *shop) sell(orders int) error {
	var lines strings.Builder
	for range orders {
		s.last++
		customer, status, amount := 1+rand.IntN(customers), "paid", float64(500+rand.IntN(30_000))/100
		// A few are wrong, for the dead letters.
		if s.last < 1000 && s.last%300 == 0 {
			amount = -amount
		} else if rand.IntN(8) == 0 {
			status = "abandoned"
		}
		fmt.Fprintf(&lines, `{"id":%d,"customer_id":%d,"email":"customer%[2]d@example.org","country":%q,"amount":%.2f,"status":%q,"placed_at":%q}`+"\n",
			s.last, customer, countries[customer%len(countries)], amount, status, time.Now().UTC().Format(time.RFC3339))
	}
	file, err := os.OpenFile(s.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(lines.String())
	return errors.Join(err, file.Close())
}

// trade sells in waves, and stops before a demo that is left running fills a disk.
func (s *shop) trade(ctx context.Context) {
	const mostOrders = 500_000
	for tick := 0.0; s.last < mostOrders; tick++ {
		select {
		case <-ctx.Done():
			return
		case <-time.After(250 * time.Millisecond):
		}
		if err := s.sell(10 + int(6*math.Sin(tick/40)) + rand.IntN(5)); err != nil {
			slog.Error("the demo's shop has closed", "error", err)
			return
		}
	}
}
