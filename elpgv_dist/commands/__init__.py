"""One file a public function: options in, result out."""
