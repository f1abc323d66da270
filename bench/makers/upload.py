from pathlib import Path

import boto3


def folder(source: str, bucket: str) -> None:
    client = boto3.client("s3")
    client.create_bucket(Bucket=bucket)
    for path in filter(Path.is_file, Path(source).rglob("*")):
        client.upload_file(str(path), bucket, str(path.relative_to(source)))


def copies(source: str, bucket: str, count: int) -> None:
    """One small file under many names, in directories of a thousand."""
    client, body = boto3.client("s3"), Path(source).read_bytes()
    client.create_bucket(Bucket=bucket)
    for number in range(count):
        client.put_object(Bucket=bucket, Key=f"thousand={number // 1000}/{number}.parquet", Body=body)
