package conduit

import (
	"strings"

	"github.com/penstock-io/penstock/internal/dialect"
)

// The settings that several connectors have.

type sharedSDK struct {
	BatchSize     int64  `json:"sdk.batch.size" min:"0"`
	BatchDelay    string `json:"sdk.batch.delay"`
	KeySchema     bool   `json:"sdk.schema.extract.key.enabled"`
	PayloadSchema bool   `json:"sdk.schema.extract.payload.enabled"`
}

type sourceSDK struct {
	sharedSDK
	SchemaType     string `json:"sdk.schema.extract.type" enum:"avro"`
	KeySubject     string `json:"sdk.schema.extract.key.subject"`
	PayloadSubject string `json:"sdk.schema.extract.payload.subject"`
	Context        bool   `json:"sdk.schema.context.enabled"`
	ContextName    string `json:"sdk.schema.context.name"`
}

type destinationSDK struct {
	sharedSDK
	Rate    float64 `json:"sdk.rate.perSecond" min:"0"`
	Burst   int64   `json:"sdk.rate.burst" min:"0"`
	Format  string  `json:"sdk.record.format" enum:"opencdc/json,debezium/json,template"`
	Options string  `json:"sdk.record.format.options"`
}

const noSchemas = "there is no schema registry between the ends, and records are never written as Avro"

// checkSDK warns of a source's settings that are not applied.
func (n node) checkSDK() {
	n.checkBatching("false")
	n.at("sdk.schema.extract.key.subject").unused(noSchemas, "key")
	n.at("sdk.schema.extract.payload.subject").unused(noSchemas, "payload")
	n.at("sdk.schema.context.name").unused(noSchemas)
}

// checkBatching takes the value of sdk.schema.extract.*.enabled with which this end would leave records plain.
func (n node) checkBatching(plain string) {
	n.at("sdk.batch.size").unused("batches are sized by their bytes", "0")
	n.at("sdk.batch.delay").unused("batches are sized by their bytes", "0", "0s")
	n.at("sdk.schema.extract.key.enabled").unused(noSchemas, plain)
	n.at("sdk.schema.extract.payload.enabled").unused(noSchemas, plain)
}

func (n node) checkDestinationSDK() {
	n.checkBatching("true")
	n.at("sdk.rate.perSecond").unused("rows are written as fast as the destination takes them", "0")
	n.at("sdk.rate.burst").unused("rows are written as fast as the destination takes them", "0")
}

type kafkaKeys struct {
	Servers    string `json:"servers" required:"true" example:"localhost:9092"`
	ClientID   string `json:"clientID" default:"conduit-connector-kafka"`
	TLS        bool   `json:"tls.enabled"`
	CACert     string `json:"caCert"`
	ClientCert string `json:"clientCert"`
	ClientKey  string `json:"clientKey" secret:"true"`
	Insecure   bool   `json:"insecureSkipVerify"`
	Mechanism  string `json:"saslMechanism" enum:"PLAIN,SCRAM-SHA-256,SCRAM-SHA-512"`
	Username   string `json:"saslUsername"`
	Password   string `json:"saslPassword" secret:"true"`
}

func (c *connector) kafka(keys kafkaKeys) dialect.Block {
	at := c.settings.at
	block := c.typed("kafka").Set("brokers", at("servers").list(eachWithDirectives(commaList(keys.Servers))...)).Set("client_id", at("clientID").text(directives(keys.ClientID)))
	c.copySettings(block, "tls.enabled", "tls", "caCert", "ca_cert", "clientCert", "client_cert", "clientKey", "client_key",
		"insecureSkipVerify", "insecure_skip_verify", "saslUsername", "username", "saslPassword", "password")
	if keys.Mechanism != "" {
		block.Set("sasl", at("saslMechanism").text(strings.ToLower(keys.Mechanism)))
	} else if keys.Username != "" || keys.Password != "" {
		block.SetText("sasl", "plain")
	}
	return block
}

type s3Keys struct {
	KeyID     string `json:"aws.accessKeyId" required:"true" example:"$AWS_ACCESS_KEY_ID"`
	Secret    string `json:"aws.secretAccessKey" required:"true" secret:"true" example:"$AWS_SECRET_ACCESS_KEY"`
	Region    string `json:"aws.region" required:"true" example:"eu-west-1"`
	Bucket    string `json:"aws.bucket" required:"true" example:"my-bucket"`
	Endpoint  string `json:"aws.endpoint"`
	PathStyle bool   `json:"aws.pathStyle"`
	Prefix    string `json:"prefix"`
}

func (c *connector) s3() dialect.Block {
	block := c.copySettings(c.typed("s3"), "aws.bucket", "bucket", "aws.region", "region", "aws.endpoint", "endpoint",
		"aws.accessKeyId", "access_key_id", "aws.secretAccessKey", "secret_access_key")
	if !c.settings.at("aws.endpoint").given() {
		c.settings.at("aws.pathStyle").unused("the server decides how a bucket is addressed", "false")
		return block.Set("endpoint_from_env", c.yes())
	}
	c.settings.at("aws.pathStyle").unused("the server decides how a bucket is addressed", "true")
	return block
}

// copySettings takes Conduit's keys and the native ones in turn.
func (c *connector) copySettings(block dialect.Block, keys ...string) dialect.Block {
	for i := 0; i < len(keys); i += 2 {
		block.Set(keys[i+1], c.settings.at(keys[i]).copy())
	}
	return block
}
