package mysql

import (
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/sqltable"
)

// The names that may stand before a parenthesis. Any other could be a stored or a loadable function: neither server
// tells an ordinary user of those, nor holds them to what they declare.

// keywords has the types too, and mysqlKeywords those that MariaDB would let a function have.
const keywords, mysqlKeywords = `all and any as between by case distinct div else except exists from group having in index intersect interval is join
key like limit match mod not on or over partition regexp rlike row select some straight_join then union using value values when where xor
binary char datetime decimal double float nchar varbinary varchar`, "against columns json_table lateral"

// computing has the built-in functions that only compute.
const computing = `abs acos adddate addtime ascii asin atan atan2 avg bin bit_and bit_count bit_length bit_or bit_xor cast ceil ceiling char_length character_length
coalesce concat concat_ws conv convert convert_tz cos cot count crc32 cume_dist curdate current_date current_time current_timestamp curtime
date date_add date_format date_sub datediff day dayname dayofmonth dayofweek dayofyear degrees dense_rank elt exp extract field find_in_set
first_value floor format from_base64 from_days from_unixtime greatest group_concat hex hour if ifnull inet_aton inet_ntoa inet6_aton inet6_ntoa
insert instr isnull lag last_day last_value lcase lead least left length ln localtime localtimestamp locate log log10 log2 lower lpad ltrim
makedate maketime max md5 microsecond mid min minute month monthname now nth_value ntile nullif oct octet_length ord percent_rank period_add
period_diff pi position pow power quarter quote radians rand rank regexp_instr regexp_replace regexp_substr repeat replace reverse right
round row_number rpad rtrim sec_to_time second sha1 sha2 sign sin sleep soundex space sqrt std stddev stddev_pop stddev_samp str_to_date strcmp
subdate substr substring substring_index subtime sum sysdate tan time time_format time_to_sec timediff timestamp timestampadd timestampdiff
to_base64 to_days to_seconds trim truncate ucase unhex unix_timestamp upper utc_date utc_time utc_timestamp uuid var_pop var_samp variance week
weekday weekofyear year yearweek
json_array json_arrayagg json_contains json_contains_path json_depth json_extract json_insert json_keys json_length json_merge_patch json_object
json_objectagg json_overlaps json_quote json_remove json_replace json_search json_set json_type json_unquote json_valid json_value
st_asbinary st_asgeojson st_astext st_contains st_distance st_geomfromtext st_srid st_within st_x st_y`

const mysqlComputing = "any_value bin_to_uuid grouping point regexp_like uuid_to_bin"

func harmless(maria bool) (words, functions []string) {
	return strings.Fields(keywords + " " + pick(maria, "", mysqlKeywords)), strings.Fields(computing + " " + pick(maria, "", mysqlComputing))
}

// screenCalls refuses a query that could act in spite of its read-only transaction, unless the config may run any.
// What a view calls is its owner's choice.
func (s *source) screenCalls(c *conn) error {
	refusal := c.env.Permit(connector.AnyQuery)
	if refusal == nil {
		return nil
	}
	words, functions := harmless(c.maria)
	tokens := phraseOf(s.Query.SQL)
	for i, token := range tokens[:len(tokens)-1] {
		if (token.Kind != sqltable.Word && token.Kind != sqltable.QuotedName) || !tokens[i+1].Is("(") {
			continue
		}
		_, rest := tokens[i+1:].list()
		name := sqltable.LowerASCII(token.Text)
		// Some names of built-in functions are a stored one's if a space follows.
		builtIn := (i == 0 || !tokens[i-1].Is(".")) && (slices.Contains(words, name) || (slices.Contains(functions, name) && tokens[i+1].Start == token.End()))
		if !builtIn && !rest.starts("as", "(") { // else it names the columns of a WITH
			return fault.New(refusal.Code, "the query calls %s, which is not known to only compute: %s", token.Text, refusal.Message).
				At("query").Suggest("%s Write a built-in function with no space before its parenthesis.", refusal.Suggestion)
		}
	}
	return nil
}
