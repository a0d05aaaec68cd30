package pgtest

import (
	"os"
	"strings"
	"testing"
)

func TestMain(m *testing.M) { os.Exit(Main(m)) }

func TestDatabasesAreSeparate(t *testing.T) {
	first, second := New(t), New(t)
	first.Exec("create table t (a int, b text); insert into t values (1, null), (2, 'x')")
	if got := first.Query("select * from t order by a"); got != "1|\n2|x" {
		t.Errorf("got %q", got)
	}
	if got := second.Query("select to_regclass('t') is null"); got != "t" {
		t.Errorf("the second database sees the first one's table: %q", got)
	}
}

func TestStopLeavesNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("needs a PostgreSQL server")
	}
	server, err := Start(Setting("work_mem", "7MB"))
	if err != nil {
		t.Fatal(err)
	}
	if got, err := Run(t.Context(), server.URL("postgres"), "show work_mem"); got != "7MB" {
		t.Errorf("work_mem is %q (%v)", got, err)
	}
	if err := server.Stop(); err != nil {
		t.Fatal(err)
	}
	if _, err := Run(t.Context(), server.URL("postgres"), "select 1"); err == nil {
		t.Error("the server still answers")
	}
	if _, err := os.Stat(server.daemon.Home); !os.IsNotExist(err) {
		t.Errorf("its folder remains: %v", err)
	}
}

func TestMissingProgramsAreAnError(t *testing.T) {
	t.Setenv("PENSTOCK_TEST_PG_BIN", t.TempDir())
	if _, err := Start(); err == nil || !strings.Contains(err.Error(), "lacks initdb") {
		t.Errorf("got %v", err)
	}
}
