"""Tests of differential item functioning (DIF): whether an item works alike in all groups, given the trait."""
