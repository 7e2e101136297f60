/* The attributes of the node in hand. */
#include "formats/onnx/state.h"

#include <string.h>

static const char *kind_name(const OnnxAttribute *attribute) {
    static const char *const names[] = {
        [ONNX_INT] = "an integer", [ONNX_INTS] = "a list of integers",
        [ONNX_REAL] = "a float",   [ONNX_REALS] = "a list of floats",
        [ONNX_TEXT] = "a string",  [ONNX_TENSOR] = "a tensor",
        [ONNX_BRANCH] = "a graph", [ONNX_TEXTS] = "a list of strings"};
    return attribute->kind == ONNX_OTHER ? attribute->text : names[attribute->kind];
}

const OnnxAttribute *fgi_onnx_attribute(Builder *b, const char *name) {
    Importer *im = importer_of(b);
    for (int i = 0; i < im->node->attribute_count; i++) {
        if (strcmp(im->node->attributes[i].name, name) == 0) {
            im->asked[i] = true;
            return &im->node->attributes[i];
        }
    }
    return NULL;
}

const OnnxAttribute *fgi_onnx_typed_attribute(Builder *b, const char *name, OnnxKind kind,
                                              bool required) {
    const OnnxAttribute *attribute = fgi_onnx_attribute(b, name);
    if (!attribute && required) {
        fgi_builder_fail(b, FG_ERROR_ARGUMENT, "attribute '%s' is missing", name);
    }
    if (attribute && attribute->kind == ONNX_OTHER) {
        REFUSE(b, "attribute '%s' is %s, which is not supported", name, attribute->text);
    }
    if (attribute && attribute->kind != kind) {
        fgi_builder_fail(b, FG_ERROR_TYPE, "attribute '%s' is %s, but must be %s", name,
                         kind_name(attribute), kind_name(&(OnnxAttribute){.kind = kind}));
    }
    return attribute;
}

int64_t fgi_onnx_int(Builder *b, const char *name, int64_t fallback) {
    const OnnxAttribute *attribute = fgi_onnx_typed_attribute(b, name, ONNX_INT, false);
    return attribute ? unnamed(attribute->ints[0]) : fallback;
}

double fgi_onnx_real(Builder *b, const char *name, double fallback) {
    const OnnxAttribute *attribute = fgi_onnx_typed_attribute(b, name, ONNX_REAL, false);
    return attribute ? attribute->reals[0] : fallback;
}

int fgi_onnx_choice(Builder *b, const char *name, const char *const *choices) {
    const OnnxAttribute *attribute = fgi_onnx_typed_attribute(b, name, ONNX_TEXT, false);
    for (int i = 0; choices[i]; i++) {
        if (!attribute || strcmp(attribute->text, choices[i]) == 0) {
            return i;
        }
    }
    REFUSE(b, "%s='%s' is not supported", name, attribute ? attribute->text : "");
}

fg_dtype fgi_onnx_type(Builder *b, const char *name, fg_dtype fallback) {
    const OnnxAttribute *attribute =
        fgi_onnx_typed_attribute(b, name, ONNX_INT, fallback == FG_DTYPE_INVALID);
    const fg_dtype dtype = attribute ? fgi_onnx_dtype(attribute->ints[0]) : fallback;
    if (attribute && dtype == FG_DTYPE_INVALID) {
        REFUSE(b, "attribute '%s' is %s, which is not supported", name,
               fgi_onnx_type_name(attribute->ints[0]));
    }
    return dtype;
}

static Ints read_list(Builder *b, const char *name, int input, Ints (*read)(Builder *, NodeId)) {
    const OnnxAttribute *attribute =
        name ? fgi_onnx_typed_attribute(b, name, ONNX_INTS, false) : NULL;
    const NodeId value = input >= 0 ? fgi_onnx_optional_input(b, input) : NO_NODE;
    if (attribute && value != NO_NODE) {
        fgi_builder_fail(b, FG_ERROR_ARGUMENT, "'%s' is given both as an attribute and as input %d",
                         name, input);
    }
    return attribute          ? fgi_onnx_unnamed(new_ints(b, attribute->count, attribute->ints))
           : value != NO_NODE ? read(b, value)
                              : (Ints){-1, NULL};
}

Ints fgi_onnx_list(Builder *b, const char *name, int input) {
    return read_list(b, name, input, fgi_onnx_ints);
}

Ints fgi_onnx_extent_list(Builder *b, const char *name, int input) {
    return read_list(b, name, input, fgi_onnx_extents);
}

/* ONNX keeps names that start with two underscores for notes that have no meaning. The first
 * opsets also had a hint on which inputs may be overwritten. */
static bool is_note(const Builder *b, const char *name) {
    return strncmp(name, "__", 2) == 0 ||
           (fgi_onnx_opset(b) < 6 && strcmp(name, "consumed_inputs") == 0);
}

void fgi_onnx_check_attributes(Builder *b) {
    Importer *im = importer_of(b);
    for (int i = 0; i < im->node->attribute_count; i++) {
        const char *name = im->node->attributes[i].name;
        if (!im->asked[i] && !is_note(b, name)) {
            REFUSE(b, "attribute '%s' is not supported", name);
        }
    }
}
