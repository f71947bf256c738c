/* Parses a variable path, and resolves it against a variable list. */
#include "client/core/layout/find.h"

/* Returns what follows "[index]", or NULL if that is malformed or not below `count`. */
static const char *parse_index(const char *path, size_t count, size_t *index) {
    const char *digit = path + 1;
    for (; *digit >= '0' && *digit <= '9' && *index < count; digit++)
        *index = *index * 10 + (size_t)(*digit - '0');
    return digit > path + 1 && *digit == ']' && *index < count ? digit + 1 : NULL;
}

bool bt_vars_find(const baton_var *vars, uint8_t *structure, const char *path, baton_value *value) {
    for (const baton_var *var = vars; var->name; var++) {
        const size_t length = strlen(var->name), count = bt_var_get_element_count(var);
        if (strncmp(path, var->name, length) != 0) continue;
        const char *suffix = path + length;
        size_t index = 0;
        if (var->element_size && *suffix)
            suffix = *suffix == '[' ? parse_index(suffix, count, &index) : NULL;
        if (!suffix) continue;

        uint8_t *data = structure + var->offset + index * var->element_size;
        if (*suffix == '.' && var->members)
            return bt_vars_find(var->members, data, suffix + 1, value);
        if (*suffix) continue;
        *value =
            (baton_value){data, bt_var_get_type(var), bt_var_get_element_size(var), count - index};
        return true;
    }
    return false;
}
