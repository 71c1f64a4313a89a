"""From recorded ops to native code, for the stream and for `compile` alike."""
