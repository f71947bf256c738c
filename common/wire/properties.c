/* Edits, compares and validates property maps. */
#include "common/wire/properties.h"

#include "common/wire/extension.h"

baton_result bt_property_check(const char *key, const char *value) {
    if (!key[0]) return BATON_BAD_ARGUMENT;
    const bool fits = strlen(key) <= BT_NAME_MAX_BYTES && strlen(value) <= BT_TEXT_MAX_BYTES;
    return fits ? BATON_OK : BATON_TOO_LARGE;
}

static size_t get_entry_size(const char *key, const char *value) {
    return value && value[0] ? strlen(key) + 1 + strlen(value) + 1 : 0;
}

bool bt_properties_get_next(const bt_properties *properties, size_t *offset, const char **key,
                            const char **value) {
    if (*offset >= properties->size) return false;
    *key = properties->text + *offset;
    *value = *key + strlen(*key) + 1;
    *offset += get_entry_size(*key, *value);
    return true;
}

const char *bt_properties_get(const bt_properties *properties, const char *key) {
    const char *entry_key, *value;
    for (size_t offset = 0; bt_properties_get_next(properties, &offset, &entry_key, &value);)
        if (strcmp(entry_key, key) == 0) return value;
    return NULL;
}

baton_result bt_properties_set(bt_properties *properties, const char *key, const char *value) {
    const baton_result result = bt_property_check(key, value);
    if (result != BATON_OK) return result;
    const char *old_value = bt_properties_get(properties, key);
    const size_t old_size = get_entry_size(key, old_value), new_size = get_entry_size(key, value);
    const size_t total_size = properties->size - old_size + new_size;
    if (total_size > BT_PROPERTIES_MAX_BYTES) return BATON_TOO_LARGE;

    const size_t key_size = strlen(key) + 1;
    const size_t offset =
        old_value ? (size_t)(old_value - properties->text) - key_size : properties->size;
    char *entry = properties->text + offset;
    memmove(entry + new_size, entry + old_size, properties->size - offset - old_size);
    if (new_size) {
        memcpy(entry, key, key_size);
        memcpy(entry + key_size, value, new_size - key_size);
    }
    properties->size = (uint16_t)total_size;
    return BATON_OK;
}

bool bt_properties_contain(const bt_properties *properties, const bt_properties *subset) {
    const char *key, *expected;
    for (size_t offset = 0; bt_properties_get_next(subset, &offset, &key, &expected);) {
        const char *value = bt_properties_get(properties, key);
        if (!value || strcmp(value, expected) != 0) return false;
    }
    return true;
}

bool bt_properties_equal(const bt_properties *a, const bt_properties *b) {
    return a->size == b->size && memcmp(a->text, b->text, a->size) == 0;
}

bt_span bt_properties_get_encoded(const bt_properties *properties) {
    return (bt_span){(const uint8_t *)properties->text, properties->size};
}

/* NULL unless a nonempty, zero-terminated string is next. */
static const char *read_string(baton_reader *r) {
    const uint8_t *end = r->left ? memchr(r->data, 0, r->left) : NULL;
    if (!end || end == r->data) return NULL;
    return (const char *)baton_read_span(r, (size_t)(end - r->data) + 1);
}

bool bt_properties_decode(bt_span encoded, bt_properties *properties) {
    properties->size = 0;
    for (baton_reader r = baton_reader_on(encoded.data, encoded.size); r.left > 0;) {
        const char *key = read_string(&r);
        const char *value = key ? read_string(&r) : NULL;
        if (!value || bt_properties_get(properties, key) ||
            bt_properties_set(properties, key, value) != BATON_OK) {
            properties->size = 0;
            return false;
        }
    }
    return true;
}

void bt_properties_write(baton_writer *w, const bt_properties *properties) {
    bt_span_write(w, bt_properties_get_encoded(properties));
}

void bt_properties_read(baton_reader *r, bt_properties *properties) {
    if (!bt_properties_decode(bt_span_read(r, BT_PROPERTIES_MAX_BYTES), properties))
        r->failed = true;
}
