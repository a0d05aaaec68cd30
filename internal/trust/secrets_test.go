package trust

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/penstock-io/penstock/fault"
)

const awkward = `p@ss /w+rd'"\%41<é😀>~?>>>???`

func TestEverySpellingIsHidden(t *testing.T) {
	var secrets Secrets
	secrets.Add(awkward)
	inJSON := func(text string) string {
		quoted, _ := json.Marshal(text)
		return string(quoted[1 : len(quoted)-1])
	}
	var everyUnit, everyByte string
	for _, unit := range utf16.Encode([]rune(awkward)) {
		everyUnit += fmt.Sprintf(`\u%04X`, unit)
	}
	for _, b := range []byte(awkward) {
		everyByte += fmt.Sprintf("%%%02x", b)
	}
	ascii := strconv.QuoteToASCII(awkward)
	for _, spelt := range []string{
		awkward, url.QueryEscape(awkward), url.PathEscape(awkward), url.QueryEscape(url.PathEscape(awkward)), everyByte,
		inJSON(awkward), strings.ReplaceAll(inJSON(awkward), "/", `\/`), everyUnit, ascii[1 : len(ascii)-1], inJSON(inJSON(inJSON(awkward))),
		strings.ReplaceAll(awkward, "'", "''"), inJSON(strings.ReplaceAll(awkward, `"`, `""`)), strings.NewReplacer("'", `\'`, `\`, `\\`).Replace(awkward),
		hex.EncodeToString([]byte(awkward)), fmt.Sprintf("%X", awkward), fault.Pointer(awkward)[1:],
	} {
		if got := secrets.Redact(`a%20\n ` + spelt + ` \u00e9%2`); got != `a%20\n *** \u00e9%2` {
			t.Errorf("%s gives %s", spelt, got)
		}
	}
	for _, alphabet := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
		for _, user := range []string{"", "a", "ab", "abc"} {
			spelt := alphabet.EncodeToString([]byte(user + awkward + "z"))
			for _, text := range []string{spelt, url.QueryEscape(spelt)} {
				if got := secrets.Redact(text); len(strings.TrimRight(strings.ReplaceAll(got, "%3D", ""), "=")) > 10 {
					t.Errorf("%s gives %s", text, got)
				}
			}
		}
	}
}

func TestPasswordsAreHiddenOnTheirOwn(t *testing.T) {
	for text, password := range map[string]string{
		"postgres://app:hunter%402@h1:1,h2:2/db":          "hunter@2",
		"postgres://app@server:hun/t@r2@h/db":             "hun/t@r2",
		"postgres://app:two words@h/db":                   "two words",
		"postgres://h/db?sslpassword=hunter%262&user=app": "hunter&2",
		`host=h password = 'it\'s mine' user=app`:         "it's mine",
		"host=h password=hunter,2 user=app":               "hunter,2",
		"root:hun@ter2@tcp(h:3306)/db":                    "hun@ter2",
		"Server=h;PWD=hunter2;Uid=app":                    "hunter2",
		"{url: postgres://${env:USER}:hunter2@${env:H}":   "hunter2",
	} {
		var resolved, written Secrets
		resolved.Add(strings.NewReplacer("${env:USER}", "app", "${env:H}", "h").Replace(text))
		written.AddPasswordsIn(text)
		for _, secrets := range []*Secrets{&resolved, &written} {
			if got := secrets.Redact("USER, host " + password + "."); got != "USER, host ***." {
				t.Errorf("%s gives %s", text, got)
			}
		}
	}
	var secrets Secrets
	const harmless = "url: postgres://${env:USER}:${env:PASSWORD}@host:5432/db\nwhere: password == other"
	if secrets.AddPasswordsIn(harmless); secrets.Redact(harmless) != harmless {
		t.Error(secrets.Redact(harmless))
	}
}

func TestOverlappingLongAndShortSecrets(t *testing.T) {
	var secrets Secrets
	long := strings.Repeat("0123456789", 70) + "end"
	for _, value := range []string{"abcd1234", "1234wxyz", "abcd1234-not", "abc", " padded\n", long} {
		secrets.Add(value)
	}
	if got := secrets.Redact("abc abcd1234wxyz abcd1234-now padded " + long + " abcd123"); got != "abc *** ***-now *** *** abcd123" {
		t.Error(got)
	}
}

func TestACutShowsNoStartOfASecret(t *testing.T) {
	const secret = `s3cr.t "va/ue" of—mine`
	var secrets Secrets
	secrets.AddReadable(secret)
	for _, spelt := range []string{secret, url.PathEscape(secret), hex.EncodeToString([]byte(secret))} {
		for kept := shortestSecret; kept < len(spelt); kept++ {
			for _, message := range []string{fault.Quote(strings.Repeat("_", 60-kept) + spelt), spelt[:kept] + "..."} {
				if got := secrets.Redact(message); !strings.Contains(got, Mask) || strings.Contains(got, spelt[:shortestSecret]) {
					t.Errorf("%s gives %s", message, got)
				}
			}
		}
	}
}

func TestAGuessAtTheStartOfAConnectionsSecretIsNotConfirmed(t *testing.T) {
	var secrets Secrets
	secrets.Add("postgres://app:hunter2@h/db")
	const guesses = "hunt… hunu… postgres://app:h… postgres://app:i..."
	if got := secrets.Redact(guesses); got != guesses {
		t.Error(got)
	}
}

func BenchmarkRedact(b *testing.B) {
	var secrets Secrets
	secrets.AddReadable("postgres://app:hunter2@db.example.com/shop")
	lines := strings.Repeat(`"orders" {"id":12345,"note":"a \"quoted\" post, 100%","email":"someone@example.com"}`+"\n", 1000)
	b.SetBytes(int64(len(lines)))
	for b.Loop() {
		secrets.Redact(lines)
	}
}
