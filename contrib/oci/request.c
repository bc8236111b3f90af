/* Where a container's configuration has its request. One that is nearly right must not pass for
 * none, since the container would start without GPUs and without a word. */
#include "oci.h"

#define OUR_PREFIX "gpufs."
#define EXAMPLE_ANNOTATION "gpufs.session" /* belongs to example-hook */

int request_from_annotation(const json_t *spec, char words[CLIENT_REQUEST_SIZE],
                            struct refusal *why)
{
    const char *key;
    json_t *value;
    json_object_foreach(json_object_get(spec, "annotations"), key, value) {
        /* podman 5 passes on the quotes that keep earlier versions from splitting at a comma. */
        const char *quote = *key == '"' ? "\"" : "", *name = key + strlen(quote);
        if (strncasecmp(name, OUR_PREFIX, strlen(OUR_PREFIX)) != 0 ||
            strcmp(name, EXAMPLE_ANNOTATION) == 0)
            continue;
        if (strcasecmp(name, REQUEST_ANNOTATION) != 0)
            return REFUSE(why, EINVAL, "'%.40s' is no annotation to set; write " REQUEST_ANNOTATION,
                          name);
        if (*words)
            return REFUSE(why, EINVAL, REQUEST_ANNOTATION " is given twice, in two spellings");
        json_auto_t *text =
            *quote ? json_sprintf("\"%s", json_string_value(value) ?: "") : json_incref(value);
        int error = words_read(text, REQUEST_ANNOTATION, words, why);
        if (error)
            return error;
    }
    return 0;
}

/* The last of several counts, as it does for the runtime. */
int request_from_variable(const json_t *spec, char words[CLIENT_REQUEST_SIZE], struct refusal *why)
{
    static const char start[] = REQUEST_VARIABLE "=";
    const json_t *env = document_find(spec, "process.env");
    for (size_t i = json_array_size(env); i-- > 0;) {
        const char *line = json_string_value(json_array_get(env, i)) ?: "";
        if (strncasecmp(line, start, strlen(start)) == 0) {
            json_auto_t *text = json_string(line + strlen(start));
            return words_read(text, REQUEST_VARIABLE, words, why);
        }
    }
    return 0;
}

/* `on=1,3 gpus=2` leaves the key `3 gpus`, `gpus=1, on=3` the key ` on`, and `gpus=1,on=3` the key
 * `on`. Another word's bare name, such as `model`, may well be an annotation of the user's own. */
static bool is_rest_of_request(const char *key, const char *value)
{
    if (key[strspn(key, DIGITS "+-")] == ' ')
        return request_word_has(strrchr(key, ' ') + 1, WORD_FOR_CONTAINER);
    return strcasecmp(key, "on") == 0 && strspn(value, DIGITS) > 0;
}

int request_check_whole(const json_t *spec, struct refusal *why)
{
    const char *key;
    json_t *value;
    json_object_foreach(json_object_get(spec, "annotations"), key, value) {
        if (is_rest_of_request(key, json_string_value(value) ?: ""))
            return REFUSE(why, EINVAL,
                          "podman seems to have split the request at a comma, before '%.40s='; "
                          "put blanks between words and + between GPUs, as in gpus=2 on=1+3",
                          key);
    }
    return 0;
}
