"""A DLPack producer and consumer that share no code with the package."""

import ctypes as c

CPU, CUDA, CUDA_MANAGED = 1, 2, 13
READ_ONLY, COPIED = 1, 2
FLOAT32 = (2, 32, 1)
Deleter = c.CFUNCTYPE(None, c.c_void_p)


class Described(c.Structure):
    _fields_ = [
        ("data", c.c_void_p),
        ("device", c.c_int32 * 2),
        ("rank", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    ]


class Legacy(c.Structure):
    _fields_ = [("tensor", Described), ("manager", c.c_void_p), ("deleter", Deleter)]


class Versioned(c.Structure):
    _fields_ = [
        ("version", c.c_uint32 * 2),
        ("manager", c.c_void_p),
        ("deleter", Deleter),
        ("flags", c.c_uint64),
        ("tensor", Described),
    ]


Trade = c.PYFUNCTYPE(c.c_int, c.c_void_p, c.POINTER(c.c_void_p))
View = c.PYFUNCTYPE(c.c_int, c.c_void_p, c.POINTER(Described))
FindStream = c.PYFUNCTYPE(c.c_int, c.c_int32, c.c_int32, c.POINTER(c.c_void_p))


class Exchange(c.Structure):
    _fields_ = [
        ("version", c.c_uint32 * 2),
        ("older", c.c_void_p),
        ("allocate", c.c_void_p),
        ("from_object", Trade),
        ("to_object", Trade),
        ("view_object", View),
        ("current_stream", FindStream),
    ]


def _api(name, result, *arguments):
    return c.PYFUNCTYPE(result, *arguments)((name, c.pythonapi))


CAPSULE_NAMES = {Legacy: b"dltensor", Versioned: b"dltensor_versioned"}
USED_NAMES = {kind: b"used_" + name for kind, name in CAPSULE_NAMES.items()}
_new = _api("PyCapsule_New", c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)
_name = _api("PyCapsule_GetName", c.c_char_p, c.py_object)
_rename = _api("PyCapsule_SetName", c.c_int, c.py_object, c.c_char_p)
_pointer = _api("PyCapsule_GetPointer", c.c_void_p, c.py_object, c.c_char_p)
_keep = _api("Py_IncRef", None, c.py_object)
EXCHANGE_NAME = b"dlpack_exchange_api"
# A deleter may be called after a test has dropped its producer.
_producers = []


class Producer:
    """Offers the memory at `address`, and counts how often a consumer gave it back."""

    def __init__(self, address, shape, *, strides=None, offset=0, device=(CPU, 0), **odd):
        longs = c.c_int64 * len(shape)
        self.device = device
        self.deleted = 0
        self.on_delete = lambda: None
        self._arrays = longs(*shape), strides and longs(*strides)
        self._deleter = Deleter(self._delete)
        element = odd.get("element", FLOAT32)
        tensor = Described(address, device, len(shape), *element, *self._arrays, offset)
        if odd.get("legacy"):
            self._managed = Legacy(tensor, None, self._deleter)
        else:
            version = odd.get("major", 1), 0
            self._managed = Versioned(version, None, self._deleter, odd.get("flags", 0), tensor)
        _producers.append(self)

    def _delete(self, managed):
        self.deleted += 1
        self.on_delete()

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, stream=None, **newer):
        if newer and isinstance(self._managed, Legacy):
            raise TypeError("unexpected keyword")
        return _new(c.addressof(self._managed), CAPSULE_NAMES[type(self._managed)], None)


def exchanging(base, stream=None, majors=(1,)):
    """A subclass of a Producer with the C exchange API, whose results are Versioned structs."""

    def from_object(address, managed):
        managed[0] = c.addressof(c.cast(address, c.py_object).value._managed)
        return 0

    def to_object(address, result):
        managed = Versioned.from_address(address)
        _keep(managed)
        result[0] = id(managed)
        return 0

    def view_object(address, view):
        view[0] = c.cast(address, c.py_object).value._managed.tensor
        return 0

    def current_stream(kind, number, found):
        found[0] = stream
        return 0

    functions = Trade(from_object), Trade(to_object), View(view_object), FindStream(current_stream)
    table = None
    for major in reversed(majors):
        usable = functions if major == 1 else ()
        table = Exchange((major, 3), table and c.addressof(table), None, *usable)
        _producers.append(table)
    capsule = _new(c.addressof(table), EXCHANGE_NAME, None)
    return type("Exchanging", (base,), {"__dlpack_c_exchange_api__": capsule})


def consume(capsule):
    """Takes over a capsule's struct, which `give_back` must be called on."""
    kind = Legacy if _name(capsule) == b"dltensor" else Versioned
    managed = kind.from_address(_pointer(capsule, CAPSULE_NAMES[kind]))
    _rename(capsule, USED_NAMES[kind])
    return managed


def give_back(managed):
    managed.deleter(c.addressof(managed))
