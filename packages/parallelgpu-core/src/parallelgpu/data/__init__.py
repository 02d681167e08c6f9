"""What a loop captures: how each kind of object is recognised, laid out in storages and written back."""
