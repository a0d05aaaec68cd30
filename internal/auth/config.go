package auth

import (
	"crypto/sha256"
	"encoding/hex"
	"os"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/spec"
)

type config struct {
	Principals []principalKeys `json:"principals" required:"true" example:"[{name: agent, role: operator, token: \"${env:AGENT_TOKEN}\"}]" doc:"Who may call."`
}

type principalKeys struct {
	Name string `json:"name" required:"true" example:"agent" doc:"Names it in the audit trail and in change requests."`
	access.Grant
	Token   string `json:"token" secret:"true" example:"${env:AGENT_TOKEN}" doc:"Its token, or ${env:NAME} or ${secret:NAME} for a variable that has it."`
	Digest  string `json:"token_sha256" secret:"true" doc:"In its place: the token's SHA-256, in hex."`
	Expires string `json:"expires" example:"2031-01-31" doc:"When the token stops working: a date, from its start in UTC, or a time as in 2031-01-31T18:00:00Z."`
}

// ConfigFields is the field tree of an auth config.
var ConfigFields = sync.OnceValue(func() *setting.Field { return new(setting.Describe[config]()) })

// parseConfig never quotes a token.
func parseConfig(file, text string) ([]*access.Token, error) {
	var c config
	var tokens []*access.Token
	err := spec.ReadSettings(file, text, ConfigFields(), &c, func() *fault.Error {
		for i, keys := range c.Principals {
			token, invalid := keys.token()
			if invalid == nil {
				invalid = clash(token, tokens)
			}
			if invalid != nil {
				return invalid.Under(fault.Pointer("principals", strconv.Itoa(i)))
			}
			tokens = append(tokens, token)
		}
		return nil
	})
	return tokens, err
}

// clash lets one principal have several tokens, so that a new one can be handed out before the old one goes.
func clash(token *access.Token, earlier []*access.Token) *fault.Error {
	for _, other := range earlier {
		if other.Digest == token.Digest {
			return fault.New(fault.FieldInvalid, "%s has the same token as %s", token.Name, other.Name).Suggest("Give each its own.")
		} else if other.Name == token.Name && !reflect.DeepEqual(other.Grant, token.Grant) {
			return fault.New(fault.FieldInvalid, "%s is listed twice, with different rights", token.Name).Suggest("Give both the same role, tenant and connections, or rename one.")
		} else if invalid := token.CheckBeside(&other.Principal); invalid != nil {
			return invalid
		}
	}
	return nil
}

func (k *principalKeys) token() (token *access.Token, invalid *fault.Error) {
	token = &access.Token{Principal: access.Principal{Name: k.Name, Grant: k.Grant}}
	if invalid := token.Check(); invalid != nil {
		return nil, invalid
	}
	if k.Expires != "" {
		layout := time.RFC3339
		if len(k.Expires) == len(time.DateOnly) {
			layout = time.DateOnly
		}
		var err error
		if token.ExpiresAt, err = time.Parse(layout, k.Expires); err != nil {
			return nil, fault.New(fault.FieldInvalid, "expires is neither a date nor a time").At("expires").Suggest("Write 2031-01-31 or 2031-01-31T18:00:00Z.")
		}
	}
	token.Digest, invalid = k.digest()
	return token, invalid
}

var variable = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\$\{(?:env|secret):([A-Za-z_][\w-]*)\}$`) })

func (k *principalKeys) digest() (string, *fault.Error) {
	text := k.Token
	switch sum, err := hex.DecodeString(k.Digest); {
	case (k.Token == "") == (k.Digest == ""):
		return "", fault.New(fault.FieldInvalid, "%s needs either token or token_sha256", k.Name).Suggest("Give the one or the other.")
	case k.Digest != "" && (err != nil || len(sum) != sha256.Size):
		return "", fault.New(fault.FieldInvalid, "token_sha256 is not 64 hex digits").At("token_sha256").Suggest(`Make it with: printf %%s "$TOKEN" | sha256sum`)
	case k.Digest != "":
		return hex.EncodeToString(sum), nil
	case variable().MatchString(text):
		name := variable().FindStringSubmatch(text)[1]
		if text = os.Getenv(name); text == "" {
			return "", fault.New(fault.ConfigUnresolved, "the environment variable %s is not set", name).At("token").Suggest("Set %s where Penstock is started.", name)
		}
	case strings.Contains(text, "${"):
		return "", fault.New(fault.FieldInvalid, "a token takes no directive but a whole ${env:NAME} or ${secret:NAME}").At("token").Suggest("Use one of those, or token_sha256.")
	}
	token, err := CheckToken(text, "token")
	if err != nil {
		return "", fault.From(err, fault.FieldInvalid).At("token")
	}
	return access.Digest(token), nil
}
