//go:build unix

package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"

	"github.com/twmb/franz-go/pkg/kfake"
)

const benchTopic, benchPartitions = "rows", 3

// serveBroker runs the stand-in for Kafka until stdin ends. It has a process of its own, since a child's peak memory starts at its parent's.
func serveBroker() error {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(benchPartitions, benchTopic))
	if err != nil {
		return err
	}
	defer cluster.Close()
	fmt.Println(cluster.ListenAddrs()[0])
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

// startBroker has kcat fill the topic with the rows, as JSON.
func (l *lab) startBroker() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	command := exec.Command(self, "-broker")
	command.Stderr = os.Stderr
	stdin, inErr := command.StdinPipe()
	stdout, outErr := command.StdoutPipe()
	if err := errors.Join(inErr, outErr, command.Start()); err != nil {
		return err
	}
	l.stops = append(l.stops, func() error { return errors.Join(stdin.Close(), command.Wait()) })
	address, err := bufio.NewReader(stdout).ReadString('\n')
	if l.broker = strings.TrimSpace(address); err == nil {
		_, err = l.shell(fmt.Sprintf("%s run --from in.csv --to - | kcat -P -b %s -t %s", quote(l.penstock), l.broker, benchTopic))
	}
	return err
}

// kafkaRace spares kcat its waits: for the end of the topic, and after filling its queue.
func (l *lab) kafkaRace() race {
	config := fmt.Sprintf("{name: drain, source: {type: kafka, brokers: %q, topic: %s}, sink: {type: file, path: drained/ours.jsonl}}", l.broker, benchTopic)
	return race{
		name: "kafka-to-jsonl", peerName: "kcat", reset: "rm -rf drained && mkdir drained && echo " + quote(config) + " > drain.yaml",
		ours: "exec " + quote(l.penstock) + " run drain.yaml --store memory",
		peer: fmt.Sprintf("kcat -C -b %s -t %s -q -c %d -X fetch.wait.max.ms=10 -X queued.min.messages=10000000 -X queued.max.messages.kbytes=2097151 > drained/peer.jsonl && sync drained/peer.jsonl",
			l.broker, benchTopic, l.rows),
		ourDigest: fileDigest("drained/ours.jsonl", "attributes"), peerDigest: fileDigest("drained/peer.jsonl", "attributes"),
	}
}
