/* JSON in and out, with every number intact. */
#pragma once

#include <jansson.h>

/* Returns the object that the text holds, which the caller owns, or NULL. An integer too long for
 * jansson becomes a string that only document_write understands. */
json_t *document_parse(const char *text);

/* The same for a whole stream. */
json_t *document_read(FILE *in);

/* Returns 0 or a negative errno. */
int document_write(const json_t *document, FILE *out);
