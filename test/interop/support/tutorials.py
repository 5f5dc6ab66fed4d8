"""The other side of the six patterns of RabbitMQ's tutorials: tutorials.py <role> [arguments].

As the tutorials do, it sends bare text with no content type, and all but an RPC caller declare
the queue that they use. A receiver prints one line of JSON when it is consuming and one for each
message, and runs until its standard input closes.
"""

import json
import os
import sys
import threading
import uuid

import pika

connection = pika.BlockingConnection(pika.URLParameters(os.environ["AMQP_URL"]))
channel = connection.channel()


def report(**fields):
    print(json.dumps(fields), flush=True)


def consume(queue, handle):
    def on_message(_channel, method, properties, body):
        handle(method, properties, body)
        channel.basic_ack(method.delivery_tag)

    def exit_with_parent():
        sys.stdin.read()
        os._exit(0)

    channel.basic_qos(prefetch_count=1)
    channel.basic_consume(queue, on_message)
    threading.Thread(target=exit_with_parent, daemon=True).start()
    report(ready=True)
    channel.start_consuming()


def show(method, properties, body):
    report(key=method.routing_key, text=body.decode(), persistent=properties.delivery_mode == 2)


def declare(queue):
    channel.queue_declare(queue, durable=True, arguments={"x-queue-type": "quorum"})


def private_queue():
    return channel.queue_declare("", exclusive=True).method.queue


def send(exchange, *keys_and_texts):
    channel.confirm_delivery()
    for key, text in zip(keys_and_texts[::2], keys_and_texts[1::2]):
        if exchange == "":
            declare(key)
        channel.basic_publish(exchange, key, text.encode())


def receive(queue):
    declare(queue)
    consume(queue, show)


def die_holding_one(queue):
    declare(queue)
    for method, properties, body in channel.consume(queue):
        show(method, properties, body)
        os._exit(0)


def subscribe(exchange, kind, *keys):
    channel.exchange_declare(exchange, kind)
    queue = private_queue()
    for key in keys:
        channel.queue_bind(queue, exchange, key)
    consume(queue, show)


def serve_squares(queue):
    def answer(_method, properties, body):
        reply = pika.BasicProperties(correlation_id=properties.correlation_id)
        channel.basic_publish("", properties.reply_to, str(int(body) ** 2), reply)

    declare(queue)
    consume(queue, answer)


def call(queue, *texts):
    replies = private_queue()
    waiting = {str(uuid.uuid4()): text for text in texts}
    for correlation_id, text in waiting.items():
        request = pika.BasicProperties(reply_to=replies, correlation_id=correlation_id)
        channel.basic_publish("", queue, text, request)
    for _method, properties, body in channel.consume(replies, auto_ack=True):
        report(asked=waiting.pop(properties.correlation_id), text=body.decode())
        if not waiting:
            return


roles = {role.__name__: role for role in (send, receive, die_holding_one, subscribe, serve_squares, call)}
roles[sys.argv[1]](*sys.argv[2:])
connection.close()
