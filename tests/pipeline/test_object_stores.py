"""Batches to and from an S3 server that the tests start on loopback."""

import logging
import os
import subprocess

import boto3
import pytest
from moto.server import ThreadedMotoServer

import codec
from codec.batch.record import RECORD
from pipeline.helpers import CODEC, environment, saved

AWKWARD = ["why?/a.png", "why?/b.png", "trip [2020]/*.png", "trip [2020]/é #1+%20.png", "x::y/{a,b}.png"]


@pytest.fixture(scope="module")
def s3():
    """A client of the server. Nothing of the user's own AWS or fsspec settings reaches it, or the commands."""
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        server.start()
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        settings = {
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": endpoint,
            "FSSPEC_S3_ENDPOINT_URL": endpoint,
            "no_proxy": "127.0.0.1",
        }
        for name, value in settings.items():
            patch.setenv(name, value)
        client = boto3.Session().client("s3", endpoint_url=endpoint)
        client.create_bucket(Bucket="photos")
        yield client
        server.stop()


def command(*arguments):
    return subprocess.run([*CODEC, *map(str, arguments)], env=environment(), capture_output=True, text=True)


def objects(s3, prefix):
    keys = [entry["Key"] for entry in s3.list_objects_v2(Bucket="photos", Prefix=prefix).get("Contents", [])]
    found = {key.removeprefix(prefix): s3.get_object(Bucket="photos", Key=key)["Body"].read() for key in keys}
    return {name: contents for name, contents in found.items() if name != RECORD}


def test_awkward_names_arrive_and_changed_objects_are_stale(s3, toys, photo):
    pictures = {name: saved(photo[index:][:8, :8], "PNG") for index, name in enumerate(AWKWARD)}
    for name, contents in {**pictures, "": b"", "why?/": b""}.items():  # consoles mark folders with empty objects
        s3.put_object(Bucket="photos", Key=f"in [1]/{name}", Body=contents)
    expected = {f"{name}.shc": codec.encode(contents, model="planes") for name, contents in pictures.items()}
    line = ["encode", "s3://photos/in [1]", "-o", "s3://photos/out?*", "--model", "planes", "-j", "2"]
    result = command(*line)
    assert result.returncode == 0 and result.stderr.endswith("bytes out)\n")
    assert objects(s3, "out?*/") == expected

    s3.put_object(Bucket="photos", Key=f"in [1]/{AWKWARD[0]}", Body=pictures[AWKWARD[1]])
    result = command(*line)
    assert result.returncode == 1 and "the source has changed" in result.stderr
    assert "1 stale, 4 already there" in result.stderr and objects(s3, "out?*/") == expected


def test_one_object_is_written_beside_its_source(s3, stream):
    s3.put_object(Bucket="photos", Key="one?/[a].shc", Body=stream)
    assert command("decode", "s3://photos/one?/[a].shc").returncode == 0
    assert objects(s3, "one?/").keys() == {"[a].shc", "[a].png"}


def test_a_mistyped_bucket_is_reported_once_and_not_created(s3, folder):
    result = command("encode", folder, "-o", "s3://fotos/out", "--model", "planes", "-j", "1")
    assert result.returncode == 1 and "the bucket does not exist" in result.stderr and result.stderr.count("\n") == 1
    assert [bucket["Name"] for bucket in s3.list_buckets()["Buckets"]] == ["photos"]


def test_a_name_that_s3_would_cut_short_is_refused(s3, tmp_path, stream):
    (tmp_path / "a.shc").write_bytes(stream)
    result = command("truncate", tmp_path / "a.shc", "-k", "1", "-o", "s3://photos/cut/a?versionId=1.shc")
    assert result.returncode == 1 and "as a version" in result.stderr and objects(s3, "cut/") == {}
