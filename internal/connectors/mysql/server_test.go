package mysql

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"net"
	"net/url"
	"regexp"
	"testing"
	"time"

	my "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/mysqltest"
	"github.com/penstock-io/penstock/internal/sqltable/sqltest"
)

// The tests that change or break a whole server.

// retyping returns the URL of a relay that gives the log's events of one type another.
func retyping(t *testing.T, direct string, from, to byte) string {
	address, _ := url.Parse(direct) // it is the test's own
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	relay := func(near, far net.Conn) {
		defer func() { _, _ = near.Close(), far.Close() }()
		for header := make([]byte, packetHeader); ; {
			if _, err := io.ReadFull(far, header); err != nil {
				return
			}
			body := make([]byte, my.FixedLengthInt(header[:3]))
			_, _ = io.ReadFull(far, body) // a short one fails the next read
			if event := body[min(1, len(body)):]; len(event) > 23 && event[4] == from && int(binary.LittleEndian.Uint32(event[9:])) == len(event) {
				event[4] = to
				binary.LittleEndian.PutUint32(event[len(event)-4:], crc32.ChecksumIEEE(event[:len(event)-4]))
			}
			if _, err := near.Write(append(header, body...)); err != nil {
				return
			}
		}
	}
	go func(server string) {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			if far, err := net.Dial("tcp", server); err == nil {
				go relay(near, far)
				go func() { _, _ = io.Copy(far, near); _ = far.Close() }()
			}
		}
	}(address.Host)
	address.Host = listener.Addr().String()
	return address.String()
}

func (d testDatabase) purge() {
	d.Helper()
	d.Query("flush binary logs")
	last := regexp.MustCompile(`binlog\.\d+`).FindAllString(d.Query("show binary logs"), -1)
	// A file stays while a reader has it open, or MariaDB has not made sure that it is not needed after a crash.
	for deadline := time.Now().Add(time.Minute); len(regexp.MustCompile(`binlog\.`).FindAllString(d.Query("purge binary logs to '"+last[len(last)-1]+"'; show binary logs"), -1)) > 1; {
		if time.Sleep(50 * time.Millisecond); time.Now().After(deadline) {
			d.Fatal("the log was not purged")
		}
	}
}

func TestALogThatIsPurgedResetOrLeftForAReplicas(t *testing.T) {
	mysqltest.Each(t, func(t *testing.T, f mysqltest.Flavor) {
		primary, replica := mysqltest.Own(t, f, mysqltest.Logged(f)...), mysqltest.Own(t, f, mysqltest.Logged(f)...)
		d := wrap(t, primary.New(t))
		standby := wrap(t, replica.Existing(t, d.server.Name))
		m := d.mirrored(plainTable).resync()

		t.Log("a crash")
		d.Query("insert into t values (1, 'a')")
		if err := primary.Crash(); err != nil {
			t.Fatal(err)
		}
		m.after("insert into t values (2, 'b')", `t insert {"id":1,"v":"a"}`, `t insert {"id":2,"v":"b"}`)

		t.Log("a failover")
		failedOver := &mirror{testDatabase: standby, settings: m.settings, positions: maps.Clone(m.positions)}
		admin := replica.Existing(t, "mysql")
		admin.Query("flush binary logs; " + fmt.Sprintf(pick(d.maria,
			"change master to master_host = '127.0.0.1', master_port = %d, master_user = 'root', master_use_gtid = slave_pos; start slave",
			"change replication source to source_host = '127.0.0.1', source_port = %d, source_user = 'root', source_auto_position = 1; start replica"), primary.Port))
		d.Query("insert into t values (3, 'c')")
		admin.Query(fmt.Sprintf(pick(d.maria, "do master_gtid_wait('%s', 50); stop slave", "do wait_for_executed_gtid_set('%s', 50); stop replica"),
			d.Query(pick(d.maria, "select @@gtid_binlog_pos", "select @@gtid_executed"))))
		failedOver.after("insert into t values (4, 'd')", `t insert {"id":3,"v":"c"}`, `t insert {"id":4,"v":"d"}`).after("").after("delete from t where id = 4", `t delete {"id":4,"v":"d"}`)
		// The old primary lacks what the replica has done since, and the replica what the primary does now.
		failedOver.testDatabase = d
		failedOver.refuses("do 0", fault.SourceReplaced, "another server")
		m.after("delete from t where id = 3", `t insert {"id":3,"v":"c"}`, `t delete {"id":3,"v":"c"}`).testDatabase = standby
		m.refuses("do 0", fault.SourceReplaced, "another server")
		m.testDatabase = d

		t.Log("a purge of what has been read, and of more")
		d.purge()
		m.after("insert into t values (5, 'e')", `t insert {"id":5,"v":"e"}`).after("")
		d.Query("insert into t values (6, 'f')")
		d.purge()
		m.refuses("insert into t values (7, 'g')", fault.SourceGap)

		t.Log("M5")
		reset := pick(d.maria, "reset master;", "reset binary logs and gtids;")
		d.Query("flush binary logs; flush binary logs; flush binary logs")
		m.resync().refuses(reset+"insert into t values (8, 'h')", fault.SourceGap, "reset")
		// The new log has a file of the same name, and has come further in it.
		m.resync().refuses("do sleep(1.1);"+reset+"update t set v = 'x'; update t set v = 'y'", fault.SourceGap, "reset")
	})
}

func TestDoctorMendsEachSettingOfTheServer(t *testing.T) {
	mysqltest.Each(t, func(t *testing.T, f mysqltest.Flavor) {
		const settings = tableT + `,"read":"cdc"`
		options := []string{"--log-bin=binlog", "--binlog-format=MIXED", "--binlog-row-image=MINIMAL", "--binlog-expire-logs-seconds=60", "--binlog-ignore-db=d2"}
		want := []string{"binlog_format: fail source.not_prepared *", "binlog_row_image: fail *", "binlog_row_metadata: fail *", "binlog_expire_logs_seconds: warn *"}
		if f == mysqltest.MySQL {
			options = append(options, "--binlog-row-value-options=PARTIAL_JSON", "--loose-innodb-native-foreign-keys=ON", "--gtid-mode=OFF")
			want = append(want, "binlog_row_value_options: fail *", "gtid_mode: warn *")
		}
		server := mysqltest.Own(t, f, options...)
		d := wrap(t, server.New(t))
		m := d.mirrored(plainTable)
		m.refuses("do 0", fault.SourceUnprepared, "binlog_format is MIXED")
		d.WantSourceChecks(settings, want...)
		var withGTIDs string
		for _, check := range d.CheckSource(settings) {
			if check.Problem == nil {
				continue
			} else if sql := regexp.MustCompile(`SET .*;$`).FindString(check.Problem.Suggestion); check.Name == "gtid_mode" {
				withGTIDs = sql
			} else {
				d.Query(sql)
			}
		}
		m.resync().after("insert into t values (1, 'a')", `t insert {"id":1,"v":"a"}`)
		if withGTIDs != "" {
			stuck := &mirror{testDatabase: d, settings: m.settings, positions: maps.Clone(m.positions)}
			m.after(withGTIDs+"insert into t values (2, 'b')", `t insert {"id":2,"v":"b"}`)
			d.purge()
			stuck.refuses("do 0", fault.SourceGap, "purged")
			m.after("delete from t where id = 2", `t delete {"id":2,"v":"b"}`)
		}
		d.WantSourceChecks(settings, "binary log: pass")

		t.Log("M2")
		m.refuses("set global binlog_row_metadata = 'MINIMAL'; insert into t values (9, 'z'); set global binlog_row_metadata = 'FULL'", fault.SourceGap, "binlog_row_metadata")
		wrap(t, server.New(t)).mirrored(plainTable).refuses("do 0", fault.SourceUnprepared, "binlog_ignore_db")
		d.Query("create table c (id int primary key, t int, foreign key (t) references t (id) on delete set null)")
		d.WantSourceChecks(`"table":"c","read":"cdc"`, "changes c: warn *")
		if d.maria { // which, unlike MySQL, does not log what it replicates unless it is told to
			d.Query(fmt.Sprintf("change master to master_host = '127.0.0.1', master_port = %d", server.Port))
			m.refuses("do 0", fault.SourceUnprepared, "log_slave_updates")
		}
		d.Query("set global read_only = on")
		sqltest.WantError(t, d.CheckSink(appending)[2].Problem, fault.SinkDenied, "read-only")
	})
}

func TestDoctorNamesALogThatIsOff(t *testing.T) {
	d := wrap(t, mysqltest.Own(t, mysqltest.MariaDB, "--binlog-format=ROW", "--binlog-row-metadata=FULL").New(t))
	d.mirrored(plainTable).refuses("do 0", fault.SourceUnprepared, "log_bin = binlog")
	d.WantSourceChecks(tableT+`,"read":"cdc"`, "log_bin: fail source.not_prepared *restart*")
}
